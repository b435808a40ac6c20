//! The stdio transport: our stdin and stdout on one side, and a child process on the other.

use std::{ffi::OsString, io, process::Stdio};

use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::Command,
    sync::Mutex,
};

use super::{MAX_MESSAGE, Screen};
use crate::{
    app::relay::shutdown_signal,
    types::{ConfigError, Identity},
};

/// Relays until the server closes its output, and returns whether it ended well.
pub(crate) async fn run(
    screen: Screen,
    identity: Identity,
    program: &OsString,
    arguments: &[OsString],
) -> Result<bool, ConfigError> {
    let fault = |error: io::Error| ConfigError::new(program.display(), error);
    let mut command = Command::new(program);
    let mut child = command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(fault)?;
    let (mut to_server, from_server) =
        child.stdin.take().zip(child.stdout.take()).ok_or_else(|| fault(io::ErrorKind::BrokenPipe.into()))?;
    let (screen, to_client) = (&screen, &Mutex::new(tokio::io::stdout()));
    let channel = &screen.new_channel(identity);

    let requests = async move {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Some(line) = read_line(&mut input).await? {
            let routed = screen.route_request(&line, channel).await;
            write_line(&mut *to_client.lock().await, routed.to_client).await?;
            write_line(&mut to_server, routed.to_server).await?;
        }
        // That tells the server to finish, and its last answers are still to come.
        drop(to_server);
        std::future::pending::<io::Result<()>>().await
    };
    let responses = async {
        let mut output = BufReader::new(from_server);
        while let Some(line) = read_line(&mut output).await? {
            let line = screen.route_response(&line, channel).await.unwrap_or(line);
            write_line(&mut *to_client.lock().await, Some(line)).await?;
        }
        child.wait().await
    };
    tokio::select! {
        Err(error) = requests => Err(fault(error)),
        status = responses => Ok(status.map_err(fault)?.success()),
        () = shutdown_signal()? => Ok(true),
    }
}

/// The next line that is not blank.
async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<String>> {
    loop {
        let mut line = Vec::new();
        match reader.take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await? {
            0 => return Ok(None),
            length if length > MAX_MESSAGE => {
                return Err(io::Error::other("a message is over the limit of 64 MiB"));
            }
            _ if line.trim_ascii().is_empty() => {}
            // To some readers a bare CR ends a line, and one message would become two.
            _ => {
                return Ok(Some(
                    String::from_utf8_lossy(line.trim_ascii())
                        .trim_start_matches('\u{feff}')
                        .replace('\r', " "),
                ));
            }
        }
    }
}

async fn write_line(writer: &mut (impl AsyncWrite + Unpin), line: Option<String>) -> io::Result<()> {
    let Some(line) = line else { return Ok(()) };
    writer.write_all((line + "\n").as_bytes()).await?;
    writer.flush().await
}
