//! Any bytes are a capture whose packets can be matched, marked and shown in each view, or are refused.
#![no_main]

use std::sync::LazyLock;

use fairlane_scenario::{Purpose, Result, Scenario, View};
use fairlane_traffic::{Traffic, pspin};

const SCENARIO: &str = "[tenants.a]\nkernel = 'builtin:echo'\nmatch = {}\n[[traffic]]\npcap = 'in'\npackets = 50";

static FOLDER: LazyLock<tempfile::TempDir> =
    LazyLock::new(|| tempfile::tempdir().expect("there is a temporary folder"));

fn play() -> Result<()> {
    let scenario = Scenario::parse(SCENARIO, &FOLDER.path().join("scenario.toml"), &[], Purpose::Sim)?;
    let mut traffic = Traffic::new(&scenario)?;
    while traffic.next_at() != u64::MAX
        && let Some(offer) = traffic.offer()?
    {
        let packet = offer.packet;
        for view in [View::Ip, View::Ethernet, View::Pspin].into_iter().filter(|_| packet.size <= scenario.device.mtu) {
            let mut bytes = vec![0; traffic.view_bytes(&packet, view) as usize];
            assert!(bytes.len() <= packet.size as usize + 14);
            traffic.fill(&packet, view, traffic.is_ecn_capable(&packet), &mut bytes);
            let sent = bytes.len();
            pspin::to_wire(&mut bytes, sent);
            traffic.link_header(&packet);
        }
        traffic.accept(offer)?;
        traffic.release(&packet);
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(FOLDER.path().join("in"), bytes).expect("the temporary folder can be written");
    assert!(play().map_or_else(|error| !error.is_of_machine(), |()| true));
});
