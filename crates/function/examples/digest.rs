//! Usage: digest SOCKET FILE...
//!
//! Has a node hash files of up to 16 MiB each, all at once, for the tenant whose socket that is.

#[cfg(target_os = "linux")]
fn main() -> fairlane_function::Result<()> {
    use fairlane_function::Error;
    use fairlane_function::accelerator::Accelerator;

    let mut arguments = std::env::args().skip(1);
    let socket = arguments.next().ok_or_else(|| Error::new("usage: digest SOCKET FILE..."))?;
    let (sha, mut under_way) = (Accelerator::connect(socket, "sha", 32 << 20)?, Vec::new());
    for path in arguments {
        let bytes = std::fs::read(&path)?;
        let mut request = sha.request(bytes.len(), 64)?;
        request.input(bytes.len())?.copy_from_slice(&bytes);
        request.submit()?;
        under_way.push((path, request));
    }
    for (path, mut request) in under_way {
        println!("{} *{path}", hex::encode(request.wait()?));
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("nodes run on Linux");
}
