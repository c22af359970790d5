//! The page itself. All that it is given stays text.

use base64::prelude::{BASE64_STANDARD, Engine};
use fairlane_report::{count, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::Chart;

/// A longer list or table is folded up.
const MOST_REASONS: usize = 12;
const MOST_ROWS: usize = 40;

/// What a page opens with.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// `None` if nothing was put to the test.
    pub is_good: Option<bool>,
    /// One sentence.
    pub headline: String,
    /// Each is whom or what it is about, and a sentence.
    pub reasons: Vec<(String, String)>,
}

/// A page under way.
pub struct Page {
    title: String,
    parts: Vec<Markup>,
}

/// The first so many of `items`, and then the others in a fold.
fn folded<T>(items: &[T], most: usize, show: impl Fn(&[T]) -> Markup) -> Markup {
    let (first, rest) = items.split_at(items.len().min(most));
    html! {
        (show(first))
        @if !rest.is_empty() { details { summary { (count(rest.len() as u64)) " more" } (show(rest)) } }
    }
}

impl Page {
    /// `origin` says how the results came about.
    pub fn new(title: &str, origin: &str, Verdict { is_good, headline, reasons }: &Verdict) -> Self {
        let list = |reasons: &[(String, String)]| {
            html! { ul { @for (subject, reason) in reasons { li { b { (printable(subject)) } " " (printable(reason)) } } } }
        };
        let start = html! {
            h1 { (printable(title)) }
            p.origin { (origin) }
            section #verdict class=(is_good.map_or("plain", |is_good| if is_good { "good" } else { "bad" })) {
                h2 { (headline) }
                @if !reasons.is_empty() { (folded(reasons, MOST_REASONS, list)) }
            }
        };
        Self { title: printable(title), parts: vec![start] }
    }

    /// Starts a section.
    pub fn heading(&mut self, text: &str) {
        self.parts.push(html! { h2 { (printable(text)) } });
    }

    /// Adds a paragraph.
    pub fn note(&mut self, text: &str) {
        self.parts.push(html! { p { (printable(&text.replace('\n', " "))) } });
    }

    /// Side by side, as far as they fit. One without a point is left out.
    pub fn charts(&mut self, charts: impl IntoIterator<Item = Chart>) {
        let figure = |chart: Chart| {
            let (title, svg) = (printable(&chart.title), chart.svg());
            let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let name = Vec::from_iter(words).join("-").to_lowercase() + ".svg";
            let address = format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(&svg));
            html! {
                figure {
                    figcaption { span { (title) } a download=(name) href=(address) { "Save as SVG" } }
                    div role="img" aria-label=(title) { (PreEscaped(svg)) }
                }
            }
        };
        let drawn = charts.into_iter().filter(|chart| chart.series.iter().any(|series| !series.points.is_empty()));
        self.parts.push(html! { div.charts { @for chart in drawn { (figure(chart)) } } });
    }

    /// Columns are aligned right, but for those whose heading starts with `<`.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let is_left = Vec::from_iter(headings.iter().map(|heading| heading.starts_with('<')));
        let table = |rows: &[Vec<String>]| {
            html! { div.wide { table {
                tr { @for (text, left) in headings.iter().zip(&is_left) {
                    th.left[*left] { (printable(text.strip_prefix('<').unwrap_or(text))) }
                } }
                @for row in rows { tr { @for (text, left) in row.iter().zip(&is_left) { td.left[*left] { (printable(text)) } } } }
            } } }
        };
        self.parts.push(folded(&Vec::from_iter(rows), MOST_ROWS, table));
    }

    /// Adds lines in a fixed width, folded up under `summary`.
    pub fn listing(&mut self, summary: &str, text: &str) {
        self.parts.push(html! { details { summary { (summary) } pre.wide { @for line in text.lines() { (printable(line)) "\n" } } } });
    }

    /// The whole file.
    pub fn finish(self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) " · Fairlane" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    @for part in self.parts { (part) }
                    footer { "Fairlane " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        page.into_string() + "\n"
    }
}
