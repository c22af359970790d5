//! The probe as a client of accelerators.

use fairlane_function::accelerator::Accelerator;
use fairlane_function::{Message, Result};

const MEMORY_BYTES: usize = 3 << 20;

/// What the accelerator of that name makes of the message.
pub async fn accelerate(name: &str, message: &Message) -> Result<Message> {
    let mut request = Accelerator::open(name, MEMORY_BYTES)?.request(message.len(), 1 << 20)?;
    request.input(message.len())?.copy_from_slice(message);
    request.submit()?;
    Message::copy_of(request.output().await?).await
}

/// Starts a long request, and never ends it.
pub fn leave_under_way(accelerator: &Accelerator) -> Result<()> {
    let mut request = accelerator.request(2 << 20, 64)?;
    request.input(2 << 20)?;
    request.submit().map(|()| std::mem::forget(request))
}

/// As an outside process: does that, says so, and waits to be killed.
pub fn linger(socket: &str, name: &str) -> Result<()> {
    leave_under_way(&Accelerator::connect(socket, name, MEMORY_BYTES)?)?;
    println!("under way");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
