//! Rewrites the files that are made from the register map.

fn main() -> std::io::Result<()> {
    let repository = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    fairlane_rtl::files().into_iter().try_for_each(|(path, text)| std::fs::write(repository.join(path), text))
}
