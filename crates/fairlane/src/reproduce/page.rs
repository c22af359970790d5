//! A reproduction as a web page.

use fairlane_page::{Axis, Chart, MOST_SERIES, Page, Series, Style, Verdict};

use super::{CLAIM_HEADINGS, Figure, Reproduction};

impl Figure {
    /// Its columns have units of their own, so each has a chart.
    fn charts(&self) -> impl Iterator<Item = Chart> {
        let labels = Vec::from_iter(self.rows.iter().map(|row| row[0].as_str().unwrap_or_default().to_owned()));
        self.columns.iter().zip(1..).map(move |(column, at)| {
            let points = (0..).map(f64::from).zip(&self.rows).filter_map(|(x, row)| Some((x, row.get(at)?.as_f64()?)));
            Chart {
                title: format!("{}: {column}", self.name()),
                style: Style::Bars,
                x: Axis::Names(String::new(), labels.clone()),
                y: Axis::Linear(column.clone()),
                series: vec![Series::new("", (at - 1) % MOST_SERIES, points)],
            }
        })
    }
}

impl Reproduction {
    pub fn page(&self, title: &str) -> String {
        let claims = self.figures.iter().flat_map(|figure| figure.claims.iter().map(move |claim| (figure, claim)));
        let reasons = Vec::from_iter(claims.clone().filter(|it| !it.1.agrees).map(|(figure, claim)| {
            (
                format!("{}, {}:", figure.name(), claim.subject),
                format!("the paper has {}; we have {}.", claim.paper, claim.ours),
            )
        }));
        let all = claims.count();
        let headline = format!("{} of the paper's {all} values and trends agree with ours.", all - reasons.len());
        let verdict = Verdict { is_good: (all > 0).then_some(reasons.is_empty()), headline, reasons };
        let mut page = Page::new(title, &self.set_up.replace('\n', " "), &verdict);
        for figure in &self.figures {
            page.heading(&format!("{}: {}", figure.name(), figure.title));
            page.note(figure.scenario);
            if !figure.claims.is_empty() {
                page.table(&CLAIM_HEADINGS, figure.claim_rows());
            }
            page.table(&figure.headings(), figure.cells());
            page.charts(figure.charts());
        }
        page.finish()
    }
}
