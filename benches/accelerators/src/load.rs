//! A client that keeps some requests under way.

use std::time::{Duration, Instant};

use fairlane_function::accelerator::{Accelerator, Request};

use crate::Result;
use crate::direct::{KEY, Kind, Libraries};

/// For the output of any request with so many bytes before compression.
pub fn room(size: usize) -> usize {
    size + size / 4
}

/// So many, each with the next `size` bytes of the sample: deflated, for `inflate`.
pub fn inputs(sample: &[u8], kind: Kind, size: usize, count: usize) -> Vec<Vec<u8>> {
    let (mut bytes, mut libraries, mut packed) = (sample.iter().cycle(), Libraries::new(), vec![0; room(size)]);
    let input = |_| {
        let plain: Vec<_> = bytes.by_ref().take(size).copied().collect();
        let length = (kind == Kind::Inflate).then(|| libraries.call(Kind::Deflate, &plain, &mut packed));
        length.map_or(plain, |length| packed[..length].into())
    };
    (0..count).map(input).collect()
}

pub struct Load<'a> {
    kind: Kind,
    inputs: &'a [Vec<u8>],
    requests: Vec<Request>,
    /// Whether it writes each input anew, so that the worker has to fetch it from another CPU's cache.
    pub is_rewriting: bool,
}

impl<'a> Load<'a> {
    pub fn new(accelerator: &Accelerator, kind: Kind, size: usize, inputs: &'a [Vec<u8>]) -> Result<Self> {
        let mut requests = Vec::new();
        for input in inputs {
            requests.push(accelerator.request(input.len(), room(size))?);
            requests.last_mut().expect("it was just added").input(input.len())?.copy_from_slice(input);
        }
        Ok(Self { kind, inputs, requests, is_rewriting: false })
    }

    fn submit(&mut self, index: usize) -> Result<()> {
        let (request, input) = (&mut self.requests[index], &self.inputs[index]);
        if self.is_rewriting {
            request.input(input.len())?.copy_from_slice(input);
        }
        self.kind.nonce().map_or(Ok(()), |nonce| request.set_encryption(&KEY, nonce, &[]))?;
        Ok(request.submit()?)
    }

    /// The first request's output, with no other under way.
    pub fn round_trip(&mut self) -> Result<&[u8]> {
        self.submit(0)?;
        Ok(self.requests[0].wait()?)
    }

    /// Keeps all under way, and gives the seconds from one completion to the next, as a mean. It counts from the end of
    /// `warm_up`, for as long as it is `to_go_on` after the time that it has counted.
    pub fn saturate(&mut self, warm_up: Duration, is_to_go_on: impl Fn(Duration) -> bool) -> Result<f64> {
        let (count, mut ended) = (self.requests.len(), 0);
        (0..count).try_for_each(|index| self.submit(index))?;
        let mut run = |is_to_go_on: &dyn Fn(Duration) -> bool| -> Result<f64> {
            let (started, before) = (Instant::now(), ended);
            while ended == before || is_to_go_on(started.elapsed()) {
                self.requests[ended % count].wait()?;
                self.submit(ended % count)?;
                ended += 1;
            }
            Ok(started.elapsed().as_secs_f64() / (ended - before) as f64)
        };
        run(&|time| time < warm_up)?;
        let each = run(&is_to_go_on)?;
        self.requests.iter_mut().try_for_each(|request| request.wait().map(drop))?;
        Ok(each)
    }
}
