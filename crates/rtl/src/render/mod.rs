//! The files that are made from the map.

mod header;
mod manual;
mod module;

const ORIGIN: &str = "Made from crates/rtl/src/map.rs: change that, and not this.";

/// Each one's path in the repository, and its text.
pub fn files() -> [(&'static str, String); 4] {
    [
        ("sdk/rtl/fairlane_registers.h", header::text()),
        ("docs/registers.md", manual::text()),
        ("rtl/registers/fairlane_map_pkg.sv", module::package()),
        ("rtl/registers/fairlane_registers.sv", module::text()),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_files_follow_the_map() {
        for (path, text) in super::files() {
            let kept = std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            assert!(kept == text, "{path} is out of date: cargo run -p fairlane-rtl --example generate");
        }
    }
}
