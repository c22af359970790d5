//! What every port must do. A test talks to one in UDP payloads, through a peer of the port's own kind.

use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use fairlane_scenario::{Purpose, Scenario};
use fairlane_traffic::{Class, PcapWriter, datagram};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::*;

const MTU: u32 = 5000;
const PATIENCE: Duration = Duration::from_secs(20);

enum Peer {
    Socket(UdpSocket),
    Port(Box<dyn Port>),
}

struct Pair {
    port: Box<dyn Port>,
    peer: Peer,
    /// The port's, and then the peer's.
    addresses: [SocketAddr; 2],
}

fn frame([from, to]: [SocketAddr; 2], payload: &[u8]) -> Vec<u8> {
    let mut frame = [&vec![0; datagram::header_bytes(from)], payload].concat();
    datagram::wrap(&mut frame, from, to);
    frame
}

/// From none to nearly the MTU, so that the longest take several buffers.
fn payloads(count: usize) -> Vec<Vec<u8>> {
    let size = |number: usize| [0, 1, 22, 1472, 2006, 2007, 4054, 4900][number % 8];
    (0..count).map(|number| (0..size(number)).map(|at| (number + at) as u8).collect()).collect()
}

fn transmit(port: &mut dyn Port, frames: &[Vec<u8>]) -> Vec<bool> {
    let (mut batch, mut failures, started) = (Batch::new(frames.len(), 4 * MTU), Vec::new(), Instant::now());
    frames.iter().for_each(|frame| batch.push_copy(frame, 0, Class::default()));
    while !batch.frames.is_empty() {
        let taken = port.transmit(&mut batch);
        failures.extend(batch.frames[..taken].iter().map(|frame| frame.has_failed));
        batch.remove(taken);
        assert!(started.elapsed() < PATIENCE);
    }
    failures
}

/// Each frame's size and bytes.
fn receive(port: &mut dyn Port, count: usize) -> Vec<(u32, Vec<u8>)> {
    let (mut batch, mut frames, started) = (Batch::new(BATCH_FRAMES, MTU), Vec::new(), Instant::now());
    while frames.len() < count {
        batch.clear();
        port.receive(&mut batch);
        frames.extend(batch.frames.iter().map(|frame| (frame.size, batch.bytes(frame).to_vec())));
        assert!(started.elapsed() < PATIENCE, "{} of {count} came", frames.len());
    }
    frames
}

fn receive_payloads(port: &mut dyn Port, count: usize) -> Vec<Vec<u8>> {
    receive(port, count).iter().map(|(_, frame)| datagram::unwrap(frame).unwrap().payload.to_vec()).collect()
}

impl Pair {
    fn of(port: Box<dyn Port>, peer: Box<dyn Port>) -> Self {
        Self { port, peer: Peer::Port(peer), addresses: [([10, 0, 0, 1], 7).into(), ([10, 0, 0, 2], 8).into()] }
    }

    fn peer_sends(&mut self, payloads: &[Vec<u8>]) {
        let [own, theirs] = self.addresses;
        match &mut self.peer {
            Peer::Socket(socket) => {
                payloads.iter().for_each(|it| assert_eq!(socket.send_to(it, own).unwrap(), it.len()))
            }
            Peer::Port(port) => {
                let frames: Vec<_> = payloads.iter().map(|payload| frame([theirs, own], payload)).collect();
                assert!(!transmit(&mut **port, &frames).contains(&true));
            }
        }
    }

    fn peer_receives(&mut self, count: usize) -> Vec<Vec<u8>> {
        let mut bytes = vec![0; 1 << 16];
        match &mut self.peer {
            Peer::Socket(socket) => {
                (0..count).map(|_| socket.recv(&mut bytes).map(|len| bytes[..len].to_vec()).unwrap()).collect()
            }
            Peer::Port(port) => receive_payloads(&mut **port, count),
        }
    }

    /// Enough of them to go round every ring.
    fn frames_pass_whole_and_in_order_both_ways(&mut self) {
        for payloads in payloads(6000).chunks(20) {
            self.peer_sends(payloads);
            assert_eq!(receive_payloads(&mut *self.port, payloads.len()), payloads);
            let frames: Vec<_> = payloads.iter().map(|payload| frame(self.addresses, payload)).collect();
            assert!(!transmit(&mut *self.port, &frames).contains(&true));
            assert_eq!(self.peer_receives(payloads.len()), payloads);
        }
        assert_eq!(self.port.missed(), 0);
    }

    fn an_idle_port_gives_nothing_and_a_sleeping_one_is_woken(&mut self) {
        let mut batch = Batch::new(BATCH_FRAMES, MTU);
        self.port.receive(&mut batch);
        assert!(batch.frames.is_empty());
        self.port.set_asleep(true);
        let is_signalled = |port: &dyn Port, tv_sec| {
            let mut files = [PollFd::from_borrowed_fd(port.waker().unwrap(), PollFlags::IN)];
            rustix::event::poll(&mut files, Some(&Timespec { tv_sec, tv_nsec: 0 })).unwrap() == 1
        };
        assert!(!is_signalled(&*self.port, 0));
        self.peer_sends(&[vec![1]]);
        assert!(is_signalled(&*self.port, 20));
        self.port.set_asleep(false);
        assert_eq!(receive_payloads(&mut *self.port, 1), [[1]]);
    }

    fn a_frame_above_the_mtu_keeps_its_size_and_spares_the_next(&mut self) {
        self.peer_sends(&[vec![7; 8000], vec![8; 100]]);
        let [(size, start), (_, next)] = &receive(&mut *self.port, 2)[..] else { panic!() };
        assert!(*size as usize == 8000 + datagram::header_bytes(self.addresses[1]) && start.len() < 8000);
        assert_eq!(datagram::unwrap(next).unwrap().payload, [8; 100]);
    }

    /// A peer that outruns the port is held back, or else what it loses is counted.
    fn no_frame_vanishes(&mut self) {
        let mut sent = 0;
        for _ in 0..300 {
            let (mut batch, frame) =
                (Batch::new(BATCH_FRAMES, MTU), frame([self.addresses[1], self.addresses[0]], &[0; 900]));
            (0..BATCH_FRAMES).for_each(|_| batch.push_copy(&frame, 0, Class::default()));
            sent += match &mut self.peer {
                Peer::Port(port) => port.transmit(&mut batch),
                Peer::Socket(socket) => socket.send_to(&[0; 30_000], self.addresses[0]).map(|_| 1).unwrap(),
            } as u64;
        }
        let (mut batch, mut found, started) = (Batch::new(BATCH_FRAMES, MTU), 0, Instant::now());
        while found < sent && started.elapsed() < PATIENCE {
            batch.clear();
            self.port.receive(&mut batch);
            found += batch.frames.len() as u64 + self.port.missed();
        }
        assert_eq!(found, sent);
    }

    fn conforms(mut self) {
        self.an_idle_port_gives_nothing_and_a_sleeping_one_is_woken();
        self.frames_pass_whole_and_in_order_both_ways();
        self.a_frame_above_the_mtu_keeps_its_size_and_spares_the_next();
        self.no_frame_vanishes();
    }
}

fn udp_pair(address: &str) -> Option<Pair> {
    let socket = UdpSocket::bind(address).inspect_err(|_| eprintln!("skipped: there is no {address}")).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let port = udp::Udp::bind(address.parse().unwrap(), false).unwrap();
    Some(Pair {
        addresses: [port.address, socket.local_addr().unwrap()],
        port: Box::new(port),
        peer: Peer::Socket(socket),
    })
}

#[test]
fn udp_conforms_over_ipv4_and_ipv6() {
    ["127.0.0.1:0", "[::1]:0"].into_iter().filter_map(udp_pair).for_each(Pair::conforms);
}

#[test]
fn udp_fails_what_is_no_datagram_and_sends_the_rest() {
    let mut pair = udp_pair("127.0.0.1:0").unwrap();
    let good = frame(pair.addresses, b"whole");
    let frames = [vec![0; 60], good[..good.len() - 1].to_vec(), good];
    assert_eq!(transmit(&mut *pair.port, &frames), [true, true, false]);
    assert_eq!(pair.peer_receives(1), [b"whole"]);
}

/// The server's end, and the client's.
fn memif_ends() -> [Box<dyn Port>; 2] {
    let sockets =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None).unwrap();
    let [server, client] = [sockets.0, sockets.1].map(|socket| memif::Channel::new(socket).unwrap());
    let client = std::thread::spawn(move || client.join(3, 1).unwrap());
    [server.serve(|id| id == 3).unwrap().remove(0), client.join().unwrap().remove(0)]
}

#[test]
fn memif_conforms_in_both_roles() {
    let [server, client] = memif_ends();
    Pair::of(server, client).conforms();
    let [server, client] = memif_ends();
    Pair::of(client, server).conforms();
}

#[test]
fn xdp_conforms() {
    // This thread alone moves, with what it starts.
    if nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).is_err() {
        return eprintln!("skipped: it needs root");
    }
    std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1").ok();
    for words in ["add near mtu 9000 type veth peer name far mtu 9000", "set near up", "set far up"] {
        assert!(Command::new("ip").arg("link").args(words.split(' ')).status().unwrap().success());
    }
    let filter = xdp::Filter::default();
    filter.set(
        &Scenario::parse("tenants.a = { kernel = 'k', match = {} }", "s".as_ref(), &[], Purpose::Sim).unwrap().tenants,
    );
    let [(_near, mut port), (_far, mut peer)] = ["near", "far"].map(|name| xdp::Attached::here(name, &filter));
    Pair::of(port.queues.remove(0), peer.queues.remove(0)).conforms();
}

/// It has no peer, so only receiving applies.
#[test]
fn a_replay_conforms() {
    let (folder, mut bytes, payloads) = (tempfile::tempdir().unwrap(), Vec::new(), payloads(500));
    let (mut capture, addresses) =
        (PcapWriter::new(&mut bytes).unwrap(), [7, 8].map(|port| ([10, 0, 0, 1], port).into()));
    payloads.iter().zip(0..).for_each(|(payload, time)| capture.write(time, &frame(addresses, payload)).unwrap());
    std::fs::write(folder.path().join("in.pcap"), bytes).unwrap();
    let text = "tenants.a = { kernel = 'k', match = {} }\ntraffic = [{ pcap = 'in.pcap' }]";
    let scenario = Arc::new(Scenario::parse(text, &folder.path().join("s"), &[], Purpose::Serve).unwrap());
    let (done, played) = mpsc::channel();
    let mut port =
        replay::Replay::new(&scenario, Default::default(), Box::new(move |it| done.send(it).unwrap())).unwrap();
    assert_eq!(receive_payloads(&mut port, payloads.len()), payloads);
    assert!(played.try_recv().is_err());
    port.receive(&mut Batch::new(1, MTU));
    assert_eq!(played.try_recv().unwrap().unwrap().0[0].packets, 500);
}
