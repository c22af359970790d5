//! Processes as clients of a node's accelerators.

mod faults;
mod promises;
mod replay;
mod results;

use std::io::Write;
use std::process::{Command, Stdio};

use fairlane_function::accelerator::{Accelerator, Request};
use fairlane_function::{ErrorKind, Result};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Node, has};
use crate::support::*;

const NODE: &str = "[nodes.a]\ncontrol = 'a.sock'\n";
const ACCELERATORS: &str = "[accelerators]\nzip.kind = 'deflate'\nunzip.kind = 'inflate'\nctr.kind = 'aes-ctr'\n\
    gcm.kind = 'aes-gcm'\nsha.kind = 'sha3-512'\nfind.kind = 'regex'\ncopy.kind = 'dma-write'\n\
    pack.stages = ['zip', 'ctr']\nunpack.stages = ['ctr', 'unzip']\nthree.stages = ['zip', 'unzip', 'sha']\n";

/// A tenant with the socket `NAME.sock`, and those entries in its `accelerators`.
fn client(name: &str, accelerators: &str) -> String {
    format!("[tenants.{name}]\nsocket = '{name}.sock'\naccelerators = {{ {accelerators} }}\n")
}

impl Node<'_> {
    fn try_open(&self, tenant: &str, accelerator: &str, memory: usize) -> Result<Accelerator> {
        Accelerator::connect(self.folder.path(&format!("{tenant}.sock")), accelerator, memory)
    }

    #[track_caller]
    fn open(&self, tenant: &str, accelerator: &str) -> Accelerator {
        self.try_open(tenant, accelerator, 16 << 20).unwrap()
    }
}

/// With room for any result but an inflated one.
#[track_caller]
fn filled(accelerator: &Accelerator, input: &[u8]) -> Request {
    filled_for(accelerator, input, input.len() + input.len() / 100 + 80)
}

#[track_caller]
fn filled_for(accelerator: &Accelerator, input: &[u8], room: usize) -> Request {
    let mut request = accelerator.request(input.len(), room).unwrap();
    request.input(input.len()).unwrap().copy_from_slice(input);
    request
}

fn run(request: &mut Request) -> Result<Vec<u8>> {
    request.submit()?;
    request.wait().map(Vec::from)
}

#[track_caller]
fn kind<T>(outcome: Result<T>) -> ErrorKind {
    outcome.err().expect("it should fail").kind()
}

/// Stretches of words and of noise, so that some blocks deflate and some are stored.
fn mixed(seed: u64, length: usize) -> Vec<u8> {
    let (mut random, mut bytes) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
    while bytes.len() < length {
        match random.random_range(0..4000) {
            0 => bytes.extend((0..9000).map(|_| random.random::<u8>())),
            word => bytes.extend(format!("word{} ", word % 50).bytes()),
        }
    }
    bytes[..length].into()
}

#[track_caller]
fn tool(command: &str, input: &[u8]) -> Vec<u8> {
    let mut words = command.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let mut child = command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command:?}");
    output.stdout
}

/// What gzip makes of raw streams, each as a member that claims to hold its original.
#[track_caller]
fn gunzip<'a>(members: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u8> {
    let member = |(stream, original): (&[u8], &[u8])| {
        let mut sum = flate2::Crc::new();
        sum.update(original);
        [&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], stream, &sum.sum().to_le_bytes(), &sum.amount().to_le_bytes()].concat()
    };
    tool("gzip -d", &Vec::from_iter(members.into_iter().flat_map(member)))
}

fn openssl_ctr(key: &[u8], counter: &[u8], input: &[u8]) -> Vec<u8> {
    let [key_hex, counter] = [key, counter].map(hex::encode);
    tool(&format!("openssl enc -aes-{}-ctr -K {key_hex} -iv {counter}", 8 * key.len()), input)
}

fn openssl_sha(input: &[u8]) -> Vec<u8> {
    tool("openssl dgst -sha3-512 -binary", input)
}

fn has_tools() -> bool {
    has("gzip") && has("openssl")
}
