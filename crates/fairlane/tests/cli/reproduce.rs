//! `fairlane reproduce`.

use serde_json::Value;

use crate::support::*;

fn figures(paper: &str, arguments: &[&str]) -> Vec<Value> {
    let results: Value = Folder::new().ok(&[&["reproduce", paper, "--json"], arguments].concat()).parse().unwrap();
    results["figures"].as_array().unwrap().clone()
}

fn check_manual(paper: &str, expected: &[&str]) {
    let (figures, manual) =
        (figures(paper, &[]), std::fs::read_to_string(repository().join(format!("docs/{paper}.md"))).unwrap());
    let names: Vec<_> = figures.iter().map(|figure| figure["figure"].as_str().unwrap()).collect();
    assert_eq!(names, expected);
    for (figure, name) in figures.iter().zip(names) {
        let differs = figure["claims"].as_array().unwrap().iter().any(|claim| claim["agrees"] == false);
        assert_eq!(manual.contains(&format!("\n| {name} |")), differs, "figure {name}");
        assert!(repository().join(figure["scenario"].as_str().unwrap()).exists());
    }
}

#[test]
fn every_figure_of_osmosis_runs_and_the_manual_explains_each_that_disagrees() {
    check_manual("osmosis", &["3", "4", "5", "7", "9", "10", "11", "12a", "12b", "13", "starvation"]);
}

#[test]
fn slow_every_figure_of_fairnic_runs_and_the_manual_explains_each_that_disagrees() {
    check_manual("fairnic", &["1a", "1b", "2", "3", "4", "9", "10", "11", "table-2", "12", "bandwidth"]);
}

#[test]
fn every_observation_of_shaping_runs_and_the_manual_explains_each_that_disagrees() {
    let observations = ["observation-2", "observation-3", "observation-4", "observation-5", "observation-6"];
    check_manual("shaping", &[&["table-1", "2"][..], &observations, &["3a", "table-2", "3b", "3c", "3d"]].concat());
}

#[test]
fn a_figure_can_be_chosen() {
    assert_eq!(figures("osmosis", &["--figure", "12"]).len(), 2);
    let output = Folder::new().run(&["reproduce", "osmosis", "--figure", "6"]);
    assert!(output.status.code() == Some(2) && text(&output.stderr).contains("choose from: 3, 4"));
}

#[test]
fn wlbvt_starves_the_tenant_that_had_used_idle_cores() {
    let worst = |policy: &str| {
        let scenario = example("osmosis/starvation.toml");
        let report = Folder::new().sim_with(&scenario, &["--set", &format!("policy.compute={policy}")]);
        let first = report["tenants"].as_object().unwrap().keys().next().unwrap();
        series(&report, &format!("{first}.timeline.core_cycles")).into_iter().fold(f64::MAX, f64::min)
    };
    assert!(worst("wlbvt") == 0.0 && worst("fair") > 0.9 * 3.2 * 20_000.0);
}

#[test]
#[cfg(target_os = "linux")]
fn slow_nadinos_experiments_all_measure_something() {
    let results: Value = Folder::new().ok(&["reproduce", "nadino", "--json"]).parse().unwrap();
    let figures = results["figures"].as_array().unwrap();
    let names = Vec::from_iter(figures.iter().map(|figure| figure["figure"].as_str().unwrap()));
    assert_eq!(names, ["9", "13", "14", "15", "16", "17", "table-2"]);
    for figure in figures {
        let rows = Vec::from_iter(figure["rows"].as_array().unwrap().iter().map(|row| &row.as_array().unwrap()[1..]));
        assert!(rows.iter().all(|row| row.len() == figure["columns"].as_array().unwrap().len()), "{figure}");
        assert!(rows.iter().all(|row| row.iter().any(|number| number.as_f64() > Some(0.0))), "{figure}");
    }
    assert_eq!(figures[2]["claims"][1]["ours"], "0 connections lost");
}
