//! `[[traffic]]` that names an accelerator, served without a node.

use super::*;

fn replay(folder: &Folder, scenario: &str, arguments: &[&str]) -> serde_json::Value {
    folder.write("s.toml", [ACCELERATORS, scenario].concat());
    serde_json::from_str(&folder.ok(&[&["serve", "s.toml", "--json", "-"], arguments].concat())).unwrap()
}

fn source(accelerator: &str, more: &str) -> String {
    format!("[[traffic]]\ntenant = 't'\naccelerator = '{accelerator}'\n{more}\n")
}

#[test]
fn every_request_is_played_on_the_real_codecs_beside_the_packets() {
    let (folder, names) =
        (Folder::new(), ["zip", "unzip", "ctr", "gcm", "sha", "find", "copy", "pack", "unpack", "three"]);
    let more = "size = { min = 5, max = 20_000 }\npackets = 60\npayload = { random_below = 4 }";
    let tenants = "[tenants]\nt = {}\nk.kernel = 'builtin:echo'\n[[traffic]]\ntenant = 'k'\npackets = 5000\n";
    let scenario = tenants.to_owned() + &names.map(|name| source(name, more)).concat();
    let report = replay(&folder, &scenario, &[]);
    let of = |report, name, key| number(report, &format!("t.accelerators.{name}.{key}"));
    for name in names {
        assert_eq!(["requests", "failed"].map(|key| of(&report, name, key)), [60.0, 0.0], "{name}");
        assert!((400e3..800e3).contains(&of(&report, name, "bytes_in")), "{name}");
    }
    let ratio = |name| of(&report, name, "bytes_out") / of(&report, name, "bytes_in");
    assert!(ratio("pack") < 0.4 && ratio("unpack") > 2.0 && ratio("ctr") == 1.0);
    assert_eq!((of(&report, "three", "bytes_out"), number(&report, "k.packets.completed")), (60.0 * 64.0, 5000.0));
}

#[test]
fn a_rate_says_how_many_requests_there_are_and_a_maximum_how_fast_they_go() {
    let (folder, tenant) = (Folder::new(), "[tenants.t]\naccelerators.sha.max = '1000 IOPS'\n");
    let report = replay(&folder, &[tenant, &source("sha", "rate = '1 IOPS'\nstop = '200s'")].concat(), &[]);
    assert_eq!(number(&report, "t.accelerators.sha.requests"), 200.0);
    assert!(number(&report, "t.accelerators.sha.iops") < 1100.0);
    let report = replay(&folder, &[tenant, &source("sha", "stop = '100ms'")].concat(), &[]);
    assert!((1.0..120.0).contains(&number(&report, "t.accelerators.sha.requests")));
    let report = replay(&folder, &[tenant, &source("sha", "packets = 1e9")].concat(), &["--duration", "50ms"]);
    assert_eq!(report["interrupted"], true);
}
