//! Any text is a scenario or is refused with a message; and a scenario's rules and generators work or are refused.
//! What follows a NUL is taken as a `--set`.
#![no_main]

use fairlane_scenario::{Purpose, Scenario};
use fairlane_traffic::Traffic;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The fuzzer may name no file outside a folder that does not exist.
    if text.contains("\"/") || text.contains("'/") || text.contains("..") || text.contains('\\') || text.contains("=/")
    {
        return;
    }
    let mut parts = text.split('\0');
    let (file, settings): (_, Vec<_>) = (parts.next().unwrap_or_default(), parts.map(String::from).collect());
    let parse = |purpose| Scenario::parse(file, "absent/scenario.toml".as_ref(), &settings, purpose);
    let outcome = parse(Purpose::Serve).and_then(|_| parse(Purpose::Sim)).and_then(|scenario| {
        let mut traffic = Traffic::new(&scenario)?;
        for _ in 0..20 {
            if traffic.next_at() != u64::MAX
                && let Some(offer) = traffic.offer()?
            {
                let (packet, view) =
                    (offer.packet, scenario.tenants[offer.packet.tenant().expect("it is generated")].view);
                if packet.size <= scenario.device.mtu {
                    traffic.fill(&packet, view, false, &mut vec![0; packet.size as usize]);
                }
                traffic.accept(offer)?;
            }
        }
        Ok(())
    });
    assert!(outcome.map_or_else(|error| error.to_string().contains("\n  = "), |()| true), "a refusal has a remedy");
});
