//! The event queue, read as `docs/host.md` says.
#![cfg(target_os = "linux")]

use std::sync::atomic::{Ordering, fence};

use fairlane_shm::{EventKind, HostMemory, Mapping};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::thread::futex;

struct Reader {
    mapping: Mapping,
    ring: usize,
    ring_bytes: u64,
}

impl Reader {
    fn new(host: &HostMemory) -> Self {
        let mapping = Mapping::of_peer(host.file(), rustix::fs::fstat(host.file()).unwrap().st_size as usize).unwrap();
        assert_eq!(mapping.u64_at(0).load(Ordering::Relaxed).to_le_bytes(), *b"FLNH\x01\0\0\0");
        let (ring, ring_bytes) =
            (mapping.u64_at(24).load(Ordering::Relaxed), mapping.u32_at(36).load(Ordering::Relaxed));
        Self { ring: ring as usize, ring_bytes: ring_bytes.into(), mapping }
    }

    fn next(&self) -> Option<Vec<u8>> {
        loop {
            let tail = self.mapping.u64_at(self.ring + 64).load(Ordering::Relaxed);
            if self.mapping.u64_at(self.ring).load(Ordering::Acquire) == tail {
                return None;
            }
            let at = self.ring + 128 + (tail % self.ring_bytes) as usize;
            let [bytes, kind] = [at, at + 4].map(|at| self.mapping.u32_at(at).load(Ordering::Relaxed));
            let mut event = vec![0; bytes as usize];
            self.mapping.read(at + 8, &mut event).unwrap();
            let tail = tail + 8 + u64::from(bytes.next_multiple_of(8));
            self.mapping.u64_at(self.ring + 64).store(tail, Ordering::Release);
            if kind != 0 {
                return Some(event);
            }
        }
    }

    fn wait(&self) -> Vec<u8> {
        loop {
            self.mapping.u32_at(64).store(1, Ordering::Relaxed);
            fence(Ordering::SeqCst);
            if let Some(event) = self.next() {
                return event;
            }
            let patience = futex::Timespec { tv_sec: 20, tv_nsec: 0 };
            let woken = futex::wait(self.mapping.u32_at(64), futex::Flags::empty(), 1, Some(&patience));
            assert_ne!(woken, Err(rustix::io::Errno::TIMEDOUT), "a wake-up was lost");
        }
    }
}

fn event(number: u32) -> Vec<u8> {
    vec![number as u8; (number.wrapping_mul(2_654_435_761) % 3000) as usize]
}

#[test]
fn a_reader_that_sleeps_gets_every_event_whole_and_in_order() {
    let host = HostMemory::new(0, 1, 3000).unwrap();
    let (reader, mut writer) = (Reader::new(&host), host.writer(0));
    let reading = std::thread::spawn(move || (0..20_000).for_each(|number| assert_eq!(reader.wait(), event(number))));
    for number in 0..20_000 {
        while !writer.push(EventKind::Delivered, &event(number)) && !reading.is_finished() {
            std::thread::yield_now();
        }
        writer.publish();
    }
    reading.join().unwrap();
}

#[test]
fn a_full_queue_counts_what_it_loses_and_keeps_what_it_has() {
    let host = HostMemory::new(0, 1, 3000).unwrap();
    let (reader, mut writer) = (Reader::new(&host), host.writer(0));
    let kept: Vec<_> = (0..1000).map(event).filter(|event| writer.push(EventKind::Delivered, event)).collect();
    writer.publish();
    assert_eq!(reader.mapping.u64_at(reader.ring + 8).load(Ordering::Relaxed), 1000 - kept.len() as u64);
    assert!(kept.len() < 1000 && std::iter::from_fn(|| reader.next()).eq(kept));
}

#[test]
fn no_tail_that_a_tenant_writes_leads_the_writer_out_of_its_ring() {
    let host = HostMemory::new(4096, 2, 3000).unwrap();
    let (reader, mut writer) = (Reader::new(&host), host.writer(0));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    for number in 0..50_000 {
        let head = reader.mapping.u64_at(reader.ring).swap(random.random(), Ordering::Relaxed);
        let tail =
            if random.random() { random.random() } else { head.wrapping_add_signed(random.random_range(-99..99)) };
        reader.mapping.u64_at(reader.ring + 64).store(tail, Ordering::Relaxed);
        writer.push(EventKind::Delivered, &event(number));
        writer.publish();
    }
    let after_ring = reader.ring + 128 + reader.ring_bytes as usize;
    let mut rest = vec![1; host.memory().1 + 4096 - after_ring];
    reader.mapping.read(after_ring, &mut rest).unwrap();
    assert!(rest.iter().all(|&byte| byte == 0));
    assert!(rustix::fs::ftruncate(host.file(), 0).is_err());
}
