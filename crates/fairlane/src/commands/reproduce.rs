//! `fairlane reproduce`.

use std::path::PathBuf;

use clap::ValueEnum;
use fairlane_scenario::{Error, Result};
use fairlane_workbench::output::{self, Output};

use crate::reproduce::{Paper, Reproduction};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose experiments to run
    #[arg(value_enum)]
    paper: Paper,
    /// Run only this figure's
    #[arg(long, value_name = "N")]
    figure: Option<String>,
    /// Write the results as JSON; with no FILE or with `-`, to standard output in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write a web page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let all = self.paper.experiments();
        // "12" chooses 12a and 12b.
        let is_chosen = |name: &str| {
            self.figure
                .as_ref()
                .is_none_or(|wanted| [name, name.trim_end_matches(['a', 'b', 'c', 'd'])].contains(&wanted.as_str()))
        };
        let chosen: Vec<_> = all.iter().filter(|experiment| is_chosen(experiment.figure)).collect();
        if chosen.is_empty() {
            let names: Vec<_> = all.iter().map(|experiment| experiment.figure).collect();
            return Err(Error::new(format!("there is no experiment for figure {}", self.figure.unwrap_or_default()))
                .remedy(format!("choose from: {}", names.join(", "))));
        }
        let paths = [&self.json, &self.html].map(Option::as_deref);
        output::check_distinct(paths.into_iter().flatten(), std::iter::empty())?;
        let [json, html] = Output::create_each(paths)?;
        let results = Reproduction {
            paper: self.paper,
            set_up: self.paper.set_up(),
            figures: chosen.iter().map(|experiment| experiment.run()).collect::<Result<_>>()?,
        };
        let title =
            self.paper.to_possible_value().and_then(|it| it.get_help().map(ToString::to_string)).unwrap_or_default();
        let json = json.map(|out| out.fill(|out| output::json(out, &results)));
        output::commit(
            json.into_iter().chain(html.map(|out| out.fill(|out| out.write_all(results.page(&title).as_bytes())))),
        )?;
        if paths.into_iter().flatten().any(output::is_standard_output) {
            Ok(())
        } else {
            output::print(&results.to_string())
        }
    }
}
