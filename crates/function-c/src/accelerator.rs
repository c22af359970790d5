//! Accelerators, and requests to them. Unlike the rest, these need no task.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use fairlane_function::Result;
use fairlane_function::accelerator::{Accelerator, Request};

use crate::arguments::{Text, bytes, given};
use crate::error::{attempt, status};
use crate::task;

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_open(name: Text, memory: usize) -> Option<Box<Accelerator>> {
    attempt(|| Accelerator::open(name.get("name")?, memory)).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_connect(socket: Text, name: Text, memory: usize) -> Option<Box<Accelerator>> {
    let connect =
        || Accelerator::connect(OsStr::from_bytes(given(socket.bytes(), "socket")?), name.get("name")?, memory);
    attempt(connect).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_close(_accelerator: Option<Box<Accelerator>>) {}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_new(
    accelerator: Option<&Accelerator>,
    input_capacity: usize,
    output_capacity: usize,
) -> Option<Box<Request>> {
    attempt(|| given(accelerator, "accelerator")?.request(input_capacity, output_capacity)).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_free(_request: Option<Box<Request>>) {}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_input(request: Option<&mut Request>, length: usize) -> Option<NonNull<u8>> {
    attempt(|| given(request, "request")?.input(length)).map(|input| NonNull::from(input).cast())
}

/// `fairlane_cipher_t`.
#[repr(C)]
struct Cipher {
    /// The key, the nonce and the associated data.
    parts: [Part; 3],
}

#[repr(C)]
struct Part(*const u8, usize);

type SetCipher = fn(&mut Request, &[u8], &[u8], &[u8]) -> Result<()>;

fn set_cipher(request: Option<&mut Request>, cipher: Option<&Cipher>, set: SetCipher) -> c_int {
    status(|| {
        // SAFETY: the header asks for that many bytes at each.
        let [key, nonce, associated] = given(cipher, "cipher")?.parts.each_ref().map(|it| unsafe { bytes(it.0, it.1) });
        set(given(request, "request")?, key?, nonce?, associated?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_set_encryption(
    request: Option<&mut Request>,
    cipher: Option<&Cipher>,
) -> c_int {
    set_cipher(request, cipher, Request::set_encryption)
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_set_decryption(
    request: Option<&mut Request>,
    cipher: Option<&Cipher>,
) -> c_int {
    set_cipher(request, cipher, Request::set_decryption)
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_submit(request: Option<&mut Request>) -> c_int {
    status(|| given(request, "request")?.submit())
}

#[unsafe(no_mangle)]
extern "C" fn fairlane_accelerator_request_wait(
    request: Option<&mut Request>,
    length: Option<&mut usize>,
) -> Option<NonNull<u8>> {
    attempt(|| {
        let (request, length) = (given(request, "request")?, given(length, "length")?);
        let output = if task::check().is_ok() { task::wait(request.output()) } else { request.wait() }?;
        *length = output.len();
        Ok(NonNull::from(output).cast())
    })
}
