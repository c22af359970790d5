//! Keeps an accelerator busy with requests of one size after another.

use std::path::Path;
use std::time::{Duration, Instant};

use fairlane_function::Result;
use fairlane_function::accelerator::{Accelerator, Request};

use super::sample;

const SIZES: [usize; 9] = [16, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20];
/// The size whose ratio of output to input stands for all.
const RATIO_SIZE: usize = 64 << 10;
const MOST_IN_FLIGHT: usize = 64;
const MEMORY_BYTES: usize = 4 * sample::BYTES;
/// Each figure is the median of so many trials.
const TRIALS: usize = 7;
const TRIAL: Duration = Duration::from_millis(20);
const ROUND_TRIPS: usize = 1001;

pub struct Profile {
    /// Bits per second, by the bytes of a request before any compression.
    pub curve: Vec<(usize, f64)>,
    pub latency: Duration,
    pub ratio: f64,
}

/// Requests of one size, each with other bytes of the sample.
struct Load<'a> {
    requests: Vec<Request>,
    /// For a cipher.
    nonce: Option<&'a [u8]>,
    input_bytes: usize,
}

fn request(accelerator: &Accelerator, input: &[u8], size: usize) -> Result<Request> {
    let mut request = accelerator.request(input.len(), size + size / 64 + 64)?;
    request.input(input.len())?.copy_from_slice(input);
    Ok(request)
}

impl Load<'_> {
    fn new([measured, packer]: &[Accelerator; 2], kind: &str, sample: &[u8], size: usize) -> Result<Self> {
        let nonce =
            [("aes-ctr", &[0; 16][..]), ("aes-gcm", &[0; 12])].into_iter().find(|it| it.0 == kind).map(|it| it.1);
        let (mut load, mut bytes) = (Self { requests: Vec::new(), nonce, input_bytes: 0 }, sample.iter().cycle());
        for _ in 0..(sample::BYTES / size).min(MOST_IN_FLIGHT) {
            let mut input: Vec<_> = bytes.by_ref().take(size).copied().collect();
            if kind == "inflate" {
                let mut packing = request(packer, &input, size)?;
                packing.submit()?;
                input = packing.wait()?.into();
            }
            load.input_bytes += input.len();
            load.requests.push(request(measured, &input, size)?);
        }
        Ok(load)
    }

    fn submit(&mut self, index: usize) -> Result<()> {
        let request = &mut self.requests[index];
        self.nonce.map_or(Ok(()), |nonce| request.set_encryption(&[1; 32], nonce, &[]))?;
        request.submit()
    }

    /// Waits for each request in turn and submits it again. Gives their output's bytes.
    fn round(&mut self) -> Result<usize> {
        (0..self.requests.len()).try_fold(0, |sum, index| {
            let output_bytes = self.requests[index].wait()?.len();
            self.submit(index).map(|()| sum + output_bytes)
        })
    }

    /// The time for which a request holds the accelerator, and the ratio of output to input.
    fn saturate(&mut self) -> Result<(Duration, f64)> {
        (0..self.requests.len()).try_for_each(|index| self.submit(index))?;
        let ratio = self.round()? as f64 / self.input_bytes as f64;
        let each = median(TRIALS, || {
            let (started, mut requests) = (Instant::now(), 0);
            while started.elapsed() < TRIAL {
                requests += self.round().map(|_| self.requests.len() as u32)?;
            }
            Ok(started.elapsed() / requests.max(1))
        })?;
        self.requests.iter_mut().try_for_each(|request| request.wait().map(drop))?;
        Ok((each, ratio))
    }

    fn round_trip(&mut self) -> Result<Duration> {
        let started = Instant::now();
        self.submit(0)?;
        self.requests[0].wait().map(|_| started.elapsed())
    }
}

fn median(count: usize, trial: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = std::iter::repeat_with(trial).take(count).collect::<Result<Vec<_>>>()?;
    Ok(*times.select_nth_unstable(count / 2).1)
}

/// Of the accelerator "measured", which is of that `kind`. The tenant also has one called "packer", which deflates.
pub fn profile(socket: &Path, kind: &str, sample: &[u8]) -> Result<Profile> {
    let connect = |name| Accelerator::connect(socket, name, MEMORY_BYTES);
    let accelerators = [connect("measured")?, connect("packer")?];
    let mut profile = Profile { curve: Vec::new(), latency: Duration::ZERO, ratio: 1.0 };
    for size in SIZES {
        let mut load = Load::new(&accelerators, kind, sample, size)?;
        let (each, ratio) = load.saturate()?;
        profile.curve.push((size, 8.0 * size as f64 / each.as_secs_f64()));
        if size == SIZES[0] {
            profile.latency = median(ROUND_TRIPS, || load.round_trip())?.saturating_sub(each);
        } else if size == RATIO_SIZE {
            profile.ratio = ratio;
        }
    }
    Ok(profile)
}
