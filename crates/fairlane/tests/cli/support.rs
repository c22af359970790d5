//! A scratch folder to run the command in.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use etherparse::PacketBuilder;
use serde_json::Value;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// A path in the data that lies beside the repository, if that is there.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(path);
    if !path.exists() {
        eprintln!("skipped: {} is absent", path.display());
    }
    path.exists().then_some(path)
}

pub fn example(name: &str) -> String {
    std::fs::read_to_string(repository().join("examples").join(name)).unwrap()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn words(&self, name: &str) -> Vec<u32> {
        self.read(name).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// Writes a kernel whose payload handler is `body`, after `prelude`.
    pub fn kernel(&self, name: &str, prelude: &str, body: &str) -> &Self {
        let locals = "task_t *task = args->task; uint8_t *packet = task->pkt_mem; uint32_t size = task->pkt_mem_size; \
            volatile uint32_t *memory = task->handler_mem; spin_cmd_t command; \
            uint64_t host = (uint64_t)task->host_mem_high << 32 | task->host_mem_low;";
        self.write(
            name,
            format!(
                "#include <handler.h>\n{prelude}\n__handler__ void ph(handler_args_t *args) {{ {locals}\n{body}\n}}\n"
            ),
        )
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fairlane"));
        command.args(arguments).current_dir(&self.0).env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{:?}: {}", output.status, text(&output.stderr));
        text(&output.stdout)
    }

    /// The message of a command that must end with `status`.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str], status: i32) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status.code(), Some(status), "{}", text(&output.stderr));
        text(&output.stderr)
    }

    #[track_caller]
    pub fn sim_with(&self, scenario: &str, arguments: &[&str]) -> Value {
        let report = self.write("s.toml", scenario).ok(&[&["sim", "s.toml", "--json", "-"], arguments].concat());
        serde_json::from_str(&report).unwrap()
    }

    #[track_caller]
    pub fn sim(&self, scenario: &str) -> Value {
        self.sim_with(scenario, &[])
    }

    /// With each of `settings`, between spaces, given to `--set`.
    #[track_caller]
    pub fn sim_set(&self, scenario: &str, settings: &str) -> Value {
        self.sim_with(scenario, &Vec::from_iter(settings.split_whitespace().flat_map(|setting| ["--set", setting])))
    }

    /// The report, and the time and bytes of each frame that was sent.
    #[track_caller]
    pub fn egress(&self, scenario: &str) -> (Value, Vec<(u64, Vec<u8>)>) {
        (self.sim_with(scenario, &["--egress-pcap", "out.pcap"]), self.frames("out.pcap"))
    }

    /// The time and bytes of each frame in a capture.
    pub fn frames(&self, name: &str) -> Vec<(u64, Vec<u8>)> {
        let (file, mut frames) = (self.read(name), Vec::new());
        assert_eq!((&file[..4], file[20]), (&[0x4d, 0x3c, 0xb2, 0xa1][..], 1));
        let mut rest = &file[24..];
        while let Some(header) = rest.split_off(..16) {
            let word = |at: usize| u64::from(u32::from_le_bytes(*header[at..].first_chunk().unwrap()));
            frames.push((word(0) * 1_000_000_000 + word(4), rest.split_off(..word(8) as usize).unwrap().to_vec()));
        }
        frames
    }

    /// The report and the packet log.
    #[track_caller]
    pub fn packets(&self, scenario: &str) -> (Value, Vec<Row>) {
        let report = self.sim_with(scenario, &["--packets", "out.csv"]);
        (report, csv::Reader::from_path(self.path("out.csv")).unwrap().deserialize().map(Result::unwrap).collect())
    }

    /// The message of a scenario that both `sim` and `check` must refuse.
    #[track_caller]
    pub fn refused(&self, scenario: &str) -> String {
        self.write("s.toml", scenario);
        let [_, message] = ["check", "sim"].map(|command| {
            let output = self.run(&[command, "s.toml"]);
            assert_eq!(output.status.code(), Some(2), "{command} on {scenario}: {}", text(&output.stderr));
            text(&output.stderr)
        });
        message
    }
}

#[derive(Debug, serde::Deserialize)]
pub struct Row {
    pub tenant: String,
    pub size: u32,
    pub arrival_ns: u64,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    pub release_ns: Option<u64>,
    pub core: Option<u32>,
    pub outcome: String,
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// A tenant's field, by a path such as `a.packets.completed`.
#[track_caller]
pub fn field<'a>(report: &'a Value, path: &str) -> &'a Value {
    report["tenants"].pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or_else(|| panic!("there is no {path}"))
}

#[track_caller]
pub fn number(report: &Value, path: &str) -> f64 {
    field(report, path).as_f64().unwrap()
}

pub fn series(report: &Value, path: &str) -> Vec<f64> {
    field(report, path).as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

/// A tenant's part of the core cycles that all have used.
pub fn core_share(report: &Value, tenant: &str) -> f64 {
    let all: f64 =
        report["tenants"].as_object().unwrap().values().map(|tenant| tenant["core_cycles"].as_f64().unwrap()).sum();
    number(report, &format!("{tenant}.core_cycles")) / all
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not {expected} ± {tolerance}");
}

/// A tenant that spins for `cycles` a packet, with more keys.
pub fn spinner(name: &str, cycles: u32, more: &str) -> String {
    format!("[tenants.{name}]\nkernel = 'builtin:spin'\nparams = [{cycles}]\n{more}\n")
}

pub fn udp(src_port: u16, dst_port: u16, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    let builder =
        PacketBuilder::ethernet2([2, 0, 0, 0, 0, 5], [2, 0, 0, 0, 0, 6]).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
    builder.udp(src_port, dst_port).write(&mut frame, payload).unwrap();
    frame
}

/// A capture of Ethernet frames at times in nanoseconds.
pub fn pcap(frames: impl IntoIterator<Item = (u64, Vec<u8>)>) -> Vec<u8> {
    let mut writer = Vec::new();
    let mut capture = fairlane_traffic::PcapWriter::new(&mut writer).unwrap();
    frames.into_iter().for_each(|(time, frame)| capture.write(time, &frame).unwrap());
    writer
}

/// Checks an Ethernet frame's lengths and checksums, and gives its addresses, ports and payload.
#[track_caller]
pub fn valid_udp(frame: &[u8]) -> ((std::net::IpAddr, u16), (std::net::IpAddr, u16), Vec<u8>) {
    use etherparse::{NetSlice, SlicedPacket, TransportSlice};
    let packet = SlicedPacket::from_ethernet(frame).unwrap();
    let Some(TransportSlice::Udp(udp)) = packet.transport else { panic!("it is not UDP") };
    let (header, payload) = (udp.to_header(), udp.payload());
    let (src, dst) = match packet.net.unwrap() {
        NetSlice::Ipv4(ip) => {
            let ip = ip.header().to_header();
            assert_eq!(ip.header_checksum, ip.calc_header_checksum());
            assert!([0, header.calc_checksum_ipv4(&ip, payload).unwrap()].contains(&header.checksum));
            (ip.source.into(), ip.destination.into())
        }
        NetSlice::Ipv6(ip) => {
            let ip = ip.header().to_header();
            assert_eq!(header.checksum, header.calc_checksum_ipv6(&ip, payload).unwrap());
            (ip.source.into(), ip.destination.into())
        }
        NetSlice::Arp(_) => panic!("it is not IP"),
    };
    ((src, header.source_port), (dst, header.destination_port), payload.into())
}
