//! Any text is a distribution whose quantiles rise and hold its mean, or is refused with a message.
#![no_main]

use fairlane_scenario::{Distribution, Reading};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for reading in [Reading::Steps, Reading::Interpolated] {
        match Distribution::parse(text, "sizes.txt".as_ref(), reading) {
            Ok(distribution) => {
                let sizes = [0.0, 0.25, 0.5, 0.99, 1.0].map(|fraction| distribution.quantile(fraction));
                assert!(sizes.is_sorted_by(|a, b| *a <= b * 1.000_001) && sizes[0] >= 0.0, "{sizes:?}");
                assert!((0.0..=sizes[4] * 1.000_001 + 1e-9).contains(&distribution.mean()));
            }
            Err(error) => assert!(error.to_string().contains("sizes.txt")),
        }
    }
});
