//! A function that does what its request's path says, from `/do/` on. Most steps are followed by more. Given a
//! socket and an accelerator, it is an outside process instead.

#[cfg(target_os = "linux")]
mod requests;
#[cfg(target_os = "linux")]
mod steps;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod vandal;

fn main() {
    #[cfg(target_os = "linux")]
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [socket, name] if socket.ends_with(".sock") => requests::linger(socket, name).unwrap(),
        _ => fairlane_function::serve(steps::obey).unwrap(),
    }
}
