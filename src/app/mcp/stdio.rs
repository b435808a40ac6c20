//! The stdio transport: our stdin and stdout on one side, and a child process on the other.

use std::{cell::Cell, ffi::OsString, io, pin::pin, process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, Stdout},
    process::{ChildStdin, ChildStdout, Command},
    sync::Mutex,
};

use super::{
    MAX_MESSAGE,
    channel::{Channel, Client},
    message::{self, INVALID_REQUEST},
    server_gate::ServerGate,
};
use crate::{
    app::relay::{DRAIN_TIME, shutdown_signal},
    types::{ConfigError, Identity},
};

/// How much of each end of a message that is too long is searched for its id.
const END_BYTES: usize = 256;

/// MCP's way to stop a server: end its input, then send SIGTERM, and then kill it.
const TIME_AFTER_INPUT: Duration = Duration::from_secs(1);
const TIME_AFTER_SIGNAL: Duration = Duration::from_secs(5);

struct Relay<'a> {
    server_gate: &'a ServerGate,
    channel: Channel,
    to_client: Mutex<Stdout>,
    /// Held from when an answer is read until it has been passed on.
    is_answering: Mutex<()>,
}

enum Line {
    Message(String),
    /// One that is over the limit, with its id if that could be found.
    TooLong(Option<Value>),
}

/// Relays until the server closes its output, and returns whether it ended well.
pub(crate) async fn run(
    server_gate: ServerGate,
    identity: Identity,
    program: &OsString,
    arguments: &[OsString],
) -> Result<bool, ConfigError> {
    let fault = |error: io::Error| ConfigError::new(program.display(), error);
    let mut command = Command::new(program);
    let stop = shutdown_signal()?;
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(fault)?;
    let (mut to_server, from_server) =
        child.stdin.take().zip(child.stdout.take()).ok_or_else(|| fault(io::ErrorKind::BrokenPipe.into()))?;
    // A host that restarts the gate starts the same server in the same folder, and is then the same client.
    let server = json!(["stdio", std::env::current_dir().ok(), program, arguments]).to_string();
    let client = Client { key: Some(server_gate.gate.store().keyed_hash(&server)), sessionless_peer: None };
    let relay = Relay {
        channel: server_gate.new_channel(identity, client),
        server_gate: &server_gate,
        to_client: Mutex::new(tokio::io::stdout()),
        is_answering: Mutex::default(),
    };

    let process = child.id();
    let is_stopping = Cell::new(false);
    let mut stop = pin!(async {
        stop.await;
        is_stopping.set(true);
    });
    let until_stopped = async {
        let has_had_its_end_of_input = tokio::select! {
            _ = relay.requests(&mut to_server) => true,
            () = &mut stop => false,
        };
        // Whichever side has gone, the server's last answers may still come.
        if has_had_its_end_of_input {
            drop(to_server);
            stop.await;
            relay.drain().await;
        } else {
            relay.drain().await;
            drop(to_server);
            tokio::time::sleep(TIME_AFTER_INPUT).await;
        }
        ask_to_end(process);
        tokio::time::sleep(TIME_AFTER_SIGNAL).await;
    };
    let until_the_server_ends = async {
        relay.responses(from_server).await?;
        relay.end_as_unknown("The server ended before it answered").await?;
        child.wait().await
    };
    let ended_well = tokio::select! {
        status = until_the_server_ends => status.map(|status| status.success() || is_stopping.get()),
        () = until_stopped => Ok(true),
    };
    drop(relay.end_as_unknown("The gate was stopped before the server answered").await);
    ended_well.map_err(fault)
}

#[cfg(unix)]
fn ask_to_end(process: Option<u32>) {
    use rustix::process::{Pid, Signal, kill_process};

    if let Some(process) = process.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It may have ended already.
        kill_process(process, Signal::TERM).ok();
    }
}

#[cfg(not(unix))]
fn ask_to_end(_: Option<u32>) {}

impl Relay<'_> {
    async fn requests(&self, to_server: &mut ChildStdin) -> io::Result<()> {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Some(line) = read_line(&mut input).await? {
            match line {
                Line::Message(line) => {
                    let routed = self.server_gate.route_request(&line, &self.channel).await;
                    self.answer(routed.to_client).await?;
                    write_lines(to_server, routed.to_server).await?;
                }
                Line::TooLong(id) => {
                    let refusal = message::error(
                        &id.unwrap_or_default(),
                        INVALID_REQUEST,
                        "the message is over 64 MiB",
                    );
                    self.answer([refusal]).await?;
                }
            }
        }
        Ok(())
    }

    async fn responses(&self, from_server: ChildStdout) -> io::Result<()> {
        let mut output = BufReader::new(from_server);
        while let Some(line) = read_line(&mut output).await? {
            let _answering = self.is_answering.lock().await;
            let answers = match line {
                Line::Message(line) => {
                    vec![self.server_gate.route_response(&line, &self.channel).await.unwrap_or(line)]
                }
                Line::TooLong(id) => {
                    const CAUSE: &str = "The server's answer is over 64 MiB";
                    let answers = self.server_gate.end_as_unknown(&self.channel, id.as_ref(), CAUSE).await;
                    match id {
                        Some(id) if answers.is_empty() => vec![message::error(&id, INVALID_REQUEST, CAUSE)],
                        _ => answers,
                    }
                }
            };
            self.answer(answers).await?;
        }
        Ok(())
    }

    async fn answer(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        write_lines(&mut *self.to_client.lock().await, lines).await
    }

    async fn end_as_unknown(&self, cause: &str) -> io::Result<()> {
        self.answer(self.server_gate.end_as_unknown(&self.channel, None, cause).await).await
    }

    /// Gives the calls that are running some time to end, and their answers some to be written.
    async fn drain(&self) {
        let ended = async {
            while self.server_gate.is_busy(&self.channel) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            drop(self.is_answering.lock().await);
        };
        drop(tokio::time::timeout(DRAIN_TIME, ended).await);
    }
}

/// The next line that is not blank.
async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Line>> {
    loop {
        let mut line = Vec::new();
        match reader.take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await? {
            0 => return Ok(None),
            length if length > MAX_MESSAGE => {
                return skip_line(reader, line).await.map(|id| Some(Line::TooLong(id)));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => {
                // To some readers a bare CR ends a line, and one message would become two.
                let text = String::from_utf8_lossy(line.trim_ascii())
                    .trim_start_matches('\u{feff}')
                    .replace('\r', " ");
                return Ok(Some(Line::Message(text)));
            }
        }
    }
}

/// Reads past the rest of a line. Returns its id.
async fn skip_line(reader: &mut (impl AsyncBufRead + Unpin), mut line: Vec<u8>) -> io::Result<Option<Value>> {
    loop {
        line.drain(END_BYTES..line.len().saturating_sub(END_BYTES).max(END_BYTES));
        if line.ends_with(b"\n") || reader.take(1 << 20).read_until(b'\n', &mut line).await? == 0 {
            return Ok(message::id_at_the_ends(&line));
        }
    }
}

async fn write_lines(
    writer: &mut (impl AsyncWrite + Unpin),
    lines: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    for line in lines {
        writer.write_all((line + "\n").as_bytes()).await?;
    }
    writer.flush().await
}
