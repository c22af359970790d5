//! The steps of a path.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fairlane_function::*;

use crate::{requests, vandal};

/// How many one-way messages have come in order.
static IN_ORDER: AtomicU64 = AtomicU64::new(0);

/// The same body, for another function to take the `rest` of the steps with.
fn with_steps<'a>(mut message: Message, rest: impl Iterator<Item = &'a str>) -> Result<Message> {
    let len = message.len();
    message.clear();
    message.resize(len)?;
    message.add_header(":path", &format!("/do/{}", Vec::from_iter(rest).join("/")))?;
    Ok(message)
}

async fn text(text: impl ToString) -> Result<Answer> {
    Ok(Message::copy_of(text.to_string().as_bytes()).await?.into())
}

pub async fn obey(mut message: Message) -> Result<Answer> {
    let path = message.header(":path").unwrap_or_default().to_owned();
    let mut steps = path.split_once("/do/").map_or("", |(_, steps)| steps).split('/');
    loop {
        let step = steps.next().unwrap_or_default();
        let mut word = || steps.next().unwrap_or_default().replace('~', "/");
        let number = |word: String| word.parse::<u64>().unwrap();
        match step {
            "" => return Ok(message.into()),
            "sleep" => sleep(Duration::from_millis(number(word()))).await,
            "block" => std::thread::sleep(Duration::from_millis(number(word()))),
            "print" => println!("{}", word()),
            "record" => {
                std::fs::OpenOptions::new().append(true).open(word())?.write_all(&[&message[..], b"\n"].concat())?
            }
            "sign" => message.extend(std::env::var("NAME").unwrap().as_bytes())?,
            "accelerate" => message = requests::accelerate(&word(), &message).await?,
            "leave" => requests::leave_under_way(&accelerator::Accelerator::open(&word(), 3 << 20)?)?,
            "forge" => vandal::forge(),
            "scribble" => vandal::scribble(number(word())),
            "zeros" => {
                message.clear();
                message.resize(number(word()) as usize)?;
                message.fill(0);
            }
            "header" => {
                message.add_header(&word(), &word().replace("CRLF", "\r\n"))?;
            }
            "call" => return Ok(call(&word(), with_steps(message, steps)?).await?.into()),
            "within" => {
                let (time, function) = (Duration::from_millis(number(word())), word());
                return Ok(call_within(&function, with_steps(message, steps)?, time).await?.into());
            }
            "forward" => return Ok(forward(&word(), with_steps(message, steps)?)),
            "recurse" => return Ok(call(&word(), message).await?.into()),
            "fan" => {
                let (functions, mut calls) = (word(), Vec::new());
                for function in functions.split(',') {
                    calls.push(call(function, with_steps(Message::copy_of(&message).await?, steps.clone())?));
                }
                message.clear();
                join(calls).await.into_iter().try_for_each(|reply| message.extend(&reply?))?;
                return Ok(message.into());
            }
            "stream" => {
                let (function, count) = (word(), number(word()));
                for at in 0..count {
                    let len = [8, 100, 5000, 70_000][at as usize % 97 % 4];
                    let mut next = Message::with_capacity(len + 100).await?;
                    next.extend(&at.to_le_bytes()).and(next.resize(len))?;
                    send(&function, with_steps(next, steps.clone())?).await?;
                }
                return text("sent").await;
            }
            "count" => _ = IN_ORDER.fetch_add((message[..8] == IN_ORDER.load(Relaxed).to_le_bytes()).into(), Relaxed),
            "counted" => return text(IN_ORDER.load(Relaxed)).await,
            "headers" => {
                let lines =
                    message.headers().map(|(name, value)| format!("{name}={}\n", String::from_utf8_lossy(value)));
                return text(String::from_iter(lines)).await;
            }
            "trace" => return text(traceparent().unwrap_or_default()).await,
            "env" => return text(format!("{:?}", std::collections::BTreeMap::from_iter(std::env::vars()))).await,
            "read" => return text(std::fs::read_to_string(word())?).await,
            "unix" => return text(format!("{:?}", std::os::unix::net::UnixStream::connect(word())?)).await,
            "tcp" => return text(format!("{:?}", std::net::TcpStream::connect(word())?)).await,
            "fail" => return Err(Error::new(word())),
            "exit" => std::process::exit(3),
            _ => panic!("no step is called {step}"),
        }
    }
}
