//! The stock functions, and the adapter. A node runs each as this program again, in a sandbox.

use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use fairlane_adapter::Settings;
use fairlane_function::{Error, Message, Result, call, receive, run, serve, sleep, spawn};
use fairlane_scenario::units::{Bytes, Time};
use fairlane_scenario::{Protocol, Service};

/// After a call has failed, so that one which fails at once does not take a whole CPU.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Subcommand)]
pub enum Stock {
    /// Answer with the request's body
    Echo,
    /// Call a function as fast as it answers
    Load {
        function: String,
        /// Of each message
        #[arg(long, default_value = "64", value_parser = parse::<Bytes>)]
        size: Bytes,
        /// How many are in flight
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=16_384))]
        calls: u16,
        /// How long after the replica's start to begin, and to end
        #[arg(long, default_value = "0s", value_parser = parse::<Time>)]
        start: Time,
        #[arg(long, value_parser = parse::<Time>)]
        stop: Option<Time>,
    },
    /// Be one of Online Boutique's services
    Boutique { service: String },
    /// Make a function of an HTTP or gRPC server
    Adapter {
        #[arg(value_parser = protocol)]
        protocol: Protocol,
        /// Where it listens; left out, it is given a free one
        #[arg(long)]
        port: Option<u16>,
        /// The function's
        #[arg(long, value_parser = parse::<Time>)]
        timeout: Time,
        /// Whether the replica has the host's
        #[arg(long)]
        network: bool,
        program: String,
        arguments: Vec<String>,
    },
}

fn protocol(name: &str) -> Result<Protocol, &'static str> {
    Protocol::ALL.into_iter().find(|it| it.name() == name).ok_or("write `http` or `grpc`")
}

fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|cause: T::Err| cause.to_string())
}

impl Stock {
    pub fn run(self) -> ExitCode {
        let outcome = match self {
            Self::Echo => serve(async |mut request: Message| {
                let len = request.len();
                request.clear();
                request.resize(len).map(|()| request)
            }),
            Self::Load { function, size, calls, start, stop } => {
                run(load(function.leak(), size.0 as usize, calls, start.into(), stop.map(Into::into)))
            }
            Self::Boutique { service } => fairlane_boutique::serve(&service),
            Self::Adapter { protocol, port, timeout, network, program, arguments } => {
                let (service, timeout) = (Service { protocol, port }, timeout.into());
                fairlane_adapter::run(Settings { service, timeout, has_network: network, program, arguments })
            }
        };
        outcome.map_or_else(
            |error| (fairlane_workbench::tell(&format!("error: {error}")), ExitCode::FAILURE).1,
            |()| ExitCode::SUCCESS,
        )
    }
}

async fn load(function: &'static str, size: usize, calls: u16, start: Duration, stop: Option<Duration>) -> Result<()> {
    let is_over: &std::cell::Cell<bool> = Box::leak(Box::default());
    if let Some(stop) = stop {
        spawn(async move { (sleep(stop).await, is_over.set(true)).1 });
    }
    for _ in 0..calls {
        spawn(async move {
            let (mut reply, mut last_error) = (None, String::new());
            sleep(start).await;
            for number in (0..).take_while(|_| !is_over.get()) {
                match round_trip(function, reply.take(), size, number).await {
                    Ok(message) => reply = Some(message),
                    Err(error) => {
                        let error = error.to_string();
                        if std::mem::replace(&mut last_error, error) != last_error {
                            eprintln!("{last_error}");
                        }
                        sleep(PAUSE).await;
                    }
                }
            }
        });
    }
    while let Some((message, caller)) = receive().await {
        caller.answer(message);
    }
    Ok(())
}

/// The message starts with `number`, as far as it has room, and so must the reply.
async fn round_trip(function: &str, spare: Option<Message>, size: usize, number: u64) -> Result<Message> {
    let mut message = if let Some(spare) = spare { spare } else { Message::with_capacity(size).await? };
    let stamp = &number.to_le_bytes()[..size.min(8)];
    message.resize(size)?;
    message[..stamp.len()].copy_from_slice(stamp);
    let reply = call(function, message).await?;
    if reply.starts_with(stamp) { Ok(reply) } else { Err(Error::new("a reply does not start as its request did")) }
}
