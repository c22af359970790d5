//! A client that was built for a released version of the queue pairs runs on this node. It is written out here in bare
//! numbers, which are frozen: if a test fails, mend the node.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use fairlane_shm::queues::{Closing, Completion, Layout, Opening, Refusal, Server, Session, Span, Status};

fn word(file: &File, at: u64) -> u64 {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, at).unwrap();
    u64::from_le_bytes(bytes)
}

#[test]
fn a_client_of_version_1_opens_and_is_answered() {
    assert_eq!(Opening::parse(b"FLQP 1 4096 a b\n"), Ok(Opening { accelerator: "a b", buffer_bytes: 4096 }));
    for (refusal, expected) in
        [(Refusal::Unknown, "1no"), (Refusal::Refused, "2no"), (Refusal::Busy, "3no"), (Refusal::Unavailable, "4no")]
    {
        let ((node, mut client), mut answer) = (UnixStream::pair().unwrap(), String::new());
        Opening::answer(node, Err((refusal, "no".into()))).unwrap();
        client.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, expected);
    }
}

#[test]
fn a_client_of_version_1_finds_its_rings_bells_and_buffers() {
    let (session, _lifeline, [file, doorbell, _]) =
        Session::create(Layout { workers: 2, pairs: 4, stages: 3, buffer_bytes: 4096 }).unwrap();
    let (file, mut server) = (File::from(file), Server::new(&session, 1));
    rustix::io::write(doorbell, &1u64.to_ne_bytes()).unwrap();
    assert_eq!(rustix::io::read(session.doorbell(), &mut [0; 8]), Ok(8));
    assert_eq!([0, 8, 16, 24].map(|at| word(&file, at)), [2, 4, 3, 4096]);
    assert_eq!((session.layout().buffers(), file.metadata().unwrap().len()), (131_072, 135_168));
    server.arm();
    assert_eq!([128, 256].map(|at| word(&file, at)), [0, 1]);

    let pair = 384 + 3 * 17_536;
    for position in 0..200 {
        let words = [1, 2, 3, 4, 5, 6, 7, 0x01_0c_18].map(u32::to_le_bytes);
        let descriptor = [words.as_flattened(), &[8; 32], &[9; 16]].concat();
        file.write_all_at(&descriptor, pair + 1152 + 128 * (position % 128)).unwrap();
        file.write_all_at(&(position as u32 + 1).to_le_bytes(), pair).unwrap();
        let (taken, _) = server.take(1, 0).unwrap();
        let spans = [(1, 2), (3, 4), (5, 6), (7, 6)].map(|(offset, bytes)| Span { offset, bytes });
        assert_eq!([taken.input, taken.associated, taken.output, taken.spare()], spans);
        assert_eq!(
            (taken.cipher.key(), taken.cipher.nonce(), taken.cipher.decrypts),
            (&[8; 24][..], &[9; 12][..], true)
        );
        let status = [Status::Done, Status::Corrupt, Status::NoRoom, Status::BadKey][position as usize % 4];
        server.complete(1, Completion { status, output_bytes: 5 });
        assert_eq!(word(&file, pair + 128 + 8 * (position % 128)), 5 << 32 | (position % 4) << 16 | (position + 1));
    }

    file.write_all_at(&[1], 64).unwrap();
    session.wake();
    assert_eq!(word(&file, 64), 1 << 32);
    for (closing, code) in [(Closing::Draining, 1), (Closing::Gone, 2), (Closing::Forged, 3)] {
        session.close(closing);
        assert_eq!(word(&file, 32), code);
    }
}
