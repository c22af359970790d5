//! What comes out, as gzip and openssl see it.

use std::path::Path;

use aes_gcm::aead::{Aead, KeyInit, Payload};

use super::super::Host;
use super::*;

/// Around the edges of steps, and enough for many turns.
const SIZES: [usize; 9] = [0, 1, 100, 4095, 4096, 4097, 8192, 70_001, 1_500_000];

/// All sizes, and then small ones that go in batches.
fn inputs() -> Vec<Vec<u8>> {
    SIZES.into_iter().chain(200..220).zip(0..).map(|(size, seed)| mixed(seed, size)).collect()
}

/// All are under way before the first is waited for.
fn all_at_once(requests: impl Iterator<Item = Request>) -> Vec<Vec<u8>> {
    let mut requests: Vec<_> = requests.collect();
    requests.iter_mut().for_each(|request| request.submit().unwrap());
    requests.iter_mut().rev().for_each(|request| _ = request.wait().unwrap());
    requests.iter_mut().map(|request| request.wait().unwrap().into()).collect()
}

fn serve<'a>(folder: &'a Folder, accelerators: &str) -> Node<'a> {
    folder.serve(&[NODE, "workers = 2\n", ACCELERATORS, &client("t", accelerators)].concat())
}

#[test]
fn gzip_reads_what_is_deflated_in_pieces_and_in_batches_and_the_reverse() {
    let (true, folder, inputs) = (has_tools(), Folder::new(), inputs()) else { return };
    let node = serve(&folder, "zip.queue_pairs = 3, unzip = {}");
    let (zip, unzip) = (node.open("t", "zip"), node.open("t", "unzip"));
    let streams = all_at_once(inputs.iter().map(|input| filled(&zip, input)));
    assert!(gunzip(streams.iter().zip(&inputs).map(|(stream, input)| (&stream[..], &input[..]))) == inputs.concat());
    let of_gzip = inputs.iter().map(|input| filled_for(&unzip, &tool("gzip -9n", input)[10..], input.len()));
    assert!(all_at_once(of_gzip) == inputs);
    let report = node.stop().0;
    let [bytes_in, bytes_out] = [&inputs, &streams].map(|all| all.concat().len() as f64);
    let counts = ["requests", "failed", "bytes_in", "bytes_out"]
        .map(|key| number(&report, &format!("t.accelerators.zip.{key}")));
    assert_eq!(counts, [inputs.len() as f64, 0.0, bytes_in, bytes_out]);
    assert!(bytes_out < 0.7 * bytes_in);
}

#[test]
fn openssl_agrees_with_the_ciphers_and_the_hash_whatever_the_keys_of_a_batch() {
    let (true, folder, inputs) = (has_tools(), Folder::new(), inputs()) else { return };
    let node = serve(&folder, "ctr = {}, gcm = {}, sha = {}");
    let [ctr, gcm, sha] = ["ctr", "gcm", "sha"].map(|name| node.open("t", name));
    // Each worker meets a key again, and another of the same length. The counters carry through all their words.
    let key = |at: usize| vec![(at / 4) as u8; [16, 24, 32][at / 8 % 3]];
    let counter = |at: usize| (u128::MAX >> (at % 4 * 32)).wrapping_sub(at as u128 * 7).to_be_bytes();
    let keyed = |accelerator, nonce_bytes: usize| {
        all_at_once(inputs.iter().enumerate().map(|(at, input)| {
            let mut request = filled(accelerator, input);
            request.set_encryption(&key(at), &counter(at)[..nonce_bytes], &[]).map(|()| request).unwrap()
        }))
    };
    let (encrypted, sealed) = (keyed(&ctr, 16), keyed(&gcm, 12));
    let hashes = all_at_once(inputs.iter().map(|input| filled(&sha, input)));
    for (at, input) in inputs.iter().enumerate() {
        assert!(encrypted[at] == openssl_ctr(&key(at), &counter(at), input), "{at}");
        // The command has no GCM, but that encrypts in counter mode from 2.
        let first = [&counter(at)[..12], &[0, 0, 0, 2]].concat();
        assert!(sealed[at][..input.len()] == openssl_ctr(&key(at), &first, input), "{at}");
        assert_eq!(hashes[at], openssl_sha(input));
    }
}

#[test]
fn a_sealed_message_has_the_right_tag_and_opens_only_as_it_was() {
    let (true, folder) = (has_tools(), Folder::new()) else { return };
    let node = serve(&folder, "gcm = {}");
    let (gcm, key, nonce) = (node.open("t", "gcm"), [7; 32], [9; 12]);
    for (text, associated) in [(0, 30_000), (100, 0), (300_001, 17)].map(|sizes| (mixed(1, sizes.0), mixed(2, sizes.1)))
    {
        let mut request = filled(&gcm, &text);
        let sealed = request.set_encryption(&key, &nonce, &associated).and_then(|()| run(&mut request)).unwrap();
        let expected =
            aes_gcm::Aes256Gcm::new(&key.into()).encrypt(&nonce.into(), Payload { msg: &text, aad: &associated });
        assert!(sealed == expected.unwrap());
        if text.is_empty() {
            let [key, nonce] = [&key[..], &nonce].map(hex::encode);
            let gmac =
                format!("openssl mac -binary -cipher AES-256-GCM -macopt hexkey:{key} -macopt hexiv:{nonce} GMAC");
            assert_eq!(sealed, tool(&gmac, &associated));
        }
        let mut request = filled(&gcm, &sealed);
        assert!(request.set_decryption(&key, &nonce, &associated).and_then(|()| run(&mut request)).unwrap() == text);
        request.input(sealed.len()).unwrap()[0] ^= 1;
        assert_eq!(
            kind(request.set_decryption(&key, &nonce, &associated).and_then(|()| run(&mut request))),
            ErrorKind::Failed
        );
    }
}

#[test]
fn stages_follow_each_other_and_only_the_first_input_counts() {
    let (true, folder, inputs) = (has_tools(), Folder::new(), inputs()) else { return };
    let node = serve(&folder, "pack = {}, unpack = {}, three = {}");
    let ([pack, unpack, three], key, counter) =
        (["pack", "unpack", "three"].map(|it| node.open("t", it)), [3; 16], [4; 16]);
    let keyed = |mut request: Request| request.set_encryption(&key, &counter, &[]).map(|()| request).unwrap();
    let packed = all_at_once(inputs.iter().map(|input| keyed(filled(&pack, input))));
    let streams = Vec::from_iter(packed.iter().map(|packed| openssl_ctr(&key, &counter, packed)));
    assert!(gunzip(streams.iter().zip(&inputs).map(|(stream, input)| (&stream[..], &input[..]))) == inputs.concat());
    assert!(
        all_at_once(packed.iter().zip(&inputs).map(|(it, input)| keyed(filled_for(&unpack, it, input.len() + 900))))
            == inputs
    );
    assert_eq!(run(&mut filled(&three, &inputs[7])).unwrap(), openssl_sha(&inputs[7]));
    assert_eq!(kind(run(&mut filled_for(&three, &inputs[7], 64))), ErrorKind::TooLarge);
    assert_eq!(number(&node.stop().0, "t.accelerators.pack.bytes_in"), inputs.concat().len() as f64);
}

#[test]
fn a_request_that_fails_says_why_and_can_be_used_again() {
    let folder = Folder::new();
    let node = serve(&folder, "unzip = {}, ctr = {}, copy = {}, find.patterns = ['cat', 'd.g']");
    let [unzip, ctr, copy, find] = ["unzip", "ctr", "copy", "find"].map(|name| node.open("t", name));
    let mut request = filled_for(&unzip, &[0xff; 7], 2);
    assert_eq!(kind(request.wait()), ErrorKind::Failed);
    assert!(run(&mut request).unwrap_err().to_string().contains("damaged"));
    request.input(7).unwrap().copy_from_slice(b"\x01\x02\x00\xfd\xffhi");
    assert_eq!(run(&mut request).unwrap(), b"hi");
    assert_eq!(kind(request.input(8)), ErrorKind::TooLarge);

    let mut request = filled(&ctr, b"text");
    assert_eq!(request.set_encryption(&[1; 16], &[2; 16], &[]).and_then(|()| run(&mut request)).unwrap().len(), 4);
    assert!(run(&mut request).unwrap_err().to_string().contains("each submission needs a key"));
    for (key, nonce) in [(15, 16), (16, 12), (33, 16), (16, 17), (256 + 16, 16)] {
        let outcome = request.set_encryption(&vec![1; key], &vec![2; nonce], &[]).and_then(|()| run(&mut request));
        assert_eq!(kind(outcome), ErrorKind::Failed);
    }
    assert_eq!(kind(run(&mut filled_for(&copy, b"four", 3))), ErrorKind::TooLarge);
    assert!(run(&mut filled(&copy, &mixed(0, 50_000))).unwrap() == mixed(0, 50_000));
    let found = run(&mut filled(&find, &[&[b'.'; 20_000][..], b"dog cat"].concat())).unwrap();
    assert_eq!(found, [1u32, 20_003].map(u32::to_le_bytes).concat());
    assert_eq!(number(&node.stop().0, "t.accelerators.ctr.failed"), 3.0);
}

#[test]
fn functions_in_rust_and_c_and_a_process_in_c_are_clients() {
    let (true, folder, host) = (has_tools() && has("cc") && has("curl"), Folder::new(), Host::new()) else { return };
    // Cargo leaves the library beside this test, under a name with a hash.
    let files =
        std::env::current_exe().unwrap().with_file_name("").read_dir().unwrap().map(|file| file.unwrap().path());
    let is_library =
        |path: &Path| path.to_string_lossy().contains("/libfairlane_function_c") && path.extension().unwrap() == "a";
    let library = files.filter(|path| is_library(path)).max_by_key(|path| path.metadata().unwrap().modified().unwrap());
    let mut cc = Command::new("cc");
    cc.current_dir(repository()).args(["-Wall", "-Werror", "-Isdk/function", "crates/function-c/tests/requests.c"]);
    assert!(
        cc.arg(library.unwrap())
            .args(["-lpthread", "-ldl", "-lm", "-s", "-o"])
            .arg(folder.path("c"))
            .status()
            .unwrap()
            .success()
    );
    let functions = format!(
        "routes = [{{ path = '/c', function = 'c' }}, {{ path = '/do', function = 'rust' }}]\n\
         functions = {{ c = {{ command = './c', replicas = 2 }}, rust.command = {:?} }}\n",
        super::faults::probe()
    );
    let ingress =
        format!("ingress = '{}'\n[accelerators]\naes.kind = 'aes-gcm'\nsha.kind = 'sha3-512'\n", host.address(0));
    let node = folder.serve(&[NODE, &ingress, &client("t", "aes = {}, sha = {}"), &functions].concat());
    let post = |path: &str, body: &[u8]| {
        tool(&format!("curl -s --noproxy * --data-binary @- {}{path}", host.address(0)), body)
    };
    let sealed = |msg| {
        aes_gcm::Aes128Gcm::new(b"0123456789abcdef".into())
            .encrypt(b"twelve bytes".into(), Payload { msg, aad: b"head" })
            .unwrap()
    };
    let long = mixed(5, 400_000);
    assert_eq!(
        tool(&format!("{} {}", folder.path("c").display(), folder.path("t.sock").display()), b""),
        sealed(b"hello")
    );
    assert!(post("/c", &long) == sealed(&long));
    for body in [&b"short"[..], &long] {
        assert_eq!(post("/do/accelerate/sha", body), openssl_sha(body));
    }
    assert!(text(&post("/do/accelerate/shaa", b"")).contains("did you mean"));
    assert_eq!(number(&node.stop().0, "t.accelerators.aes.requests"), 3.0);
}
