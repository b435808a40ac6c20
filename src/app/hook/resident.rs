//! A gate that stays up between hooks, so that each need not compile the policy and read the conversation
//! again.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::{
        fs::DirBuilderExt,
        net::{UnixListener, UnixStream},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{event::Host, judge::answer};
use crate::{files::identity, gate::Gate, types::Caller};

/// It ends after this long without an event.
const IDLE_TIME: Duration = Duration::from_secs(10 * 60);
/// How often it looks whether its socket or its store has been deleted.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Less than a host waits, since a hook that times out lets the tool run.
const ANSWER_TIME: Duration = Duration::from_secs(40);

type Answered = Result<Value, String>;

/// Where the gate for this very program, command line, folder and files listens.
pub(crate) fn socket_in(folder: &Path, config: Option<&Path>, store: Option<&Path>) -> PathBuf {
    let program = std::env::current_exe().ok();
    let changed = [program.as_deref(), config].map(|file| file?.metadata().ok()?.modified().ok());
    let settings: Vec<_> =
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RECEIPTS_")).collect();
    let arguments: Vec<_> = std::env::args_os().collect();
    let fingerprint =
        (program, changed, arguments, settings, std::env::current_dir().ok(), store.and_then(identity));
    let name = hex::encode(Sha256::digest(format!("{fingerprint:?}")));
    folder.join(name.get(..16).unwrap_or_default())
}

/// `None` if no gate is listening.
///
/// Once one has the event, nobody else may be asked: it may have counted the call.
pub(crate) fn ask(socket: &Path, event: &str) -> Option<Answered> {
    let mut stream = UnixStream::connect(socket).ok()?;
    let mut exchange = || {
        stream.set_read_timeout(Some(ANSWER_TIME))?;
        stream.write_all(event.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        io::Result::Ok(serde_json::from_str(&answer)?)
    };
    Some(exchange().unwrap_or_else(|error| Err(format!("the resident gate did not answer: {error}"))))
}

/// Starts this command again as the resident gate. Without one, hooks are only slower.
pub(crate) fn start(socket: &Path) -> io::Result<()> {
    Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .arg("--resident")
        .arg(socket)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // An interrupt of the host must not reach it in the middle of an event.
        .process_group(0)
        .spawn()
        .map(drop)
}

pub(crate) struct Resident {
    socket: PathBuf,
    listener: UnixListener,
    _lock: File,
}

impl Resident {
    /// Fails if another has this socket already.
    pub(crate) fn bind(socket: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(socket.parent().unwrap_or(socket))?;
        let lock = File::create(socket.with_extension("lock"))?;
        lock.try_lock()?;
        drop(fs::remove_file(socket));
        Ok(Self { socket: socket.to_owned(), listener: UnixListener::bind(socket)?, _lock: lock })
    }

    pub(crate) async fn serve(
        self,
        gate: Gate,
        host: Host,
        caller: Caller,
        store: Option<PathBuf>,
    ) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(self.listener.try_clone()?)?;
        let mut last_event = Instant::now();
        let mut events = JoinSet::new();
        let original_store = store.as_deref().map(identity);
        loop {
            let is_wanted =
                last_event.elapsed() < IDLE_TIME && store.as_deref().map(identity) == original_store;
            if !is_wanted {
                // No hook can connect after this, and those that have are still answered.
                drop(fs::remove_file(&self.socket));
            }
            match timeout(POLL_INTERVAL, listener.accept()).await {
                Ok(accepted) => {
                    events.spawn(reply(accepted?.0, gate.clone(), host, caller.clone()));
                    last_event = Instant::now();
                }
                Err(_) if !self.socket.exists() => break,
                Err(_) => {}
            }
            while events.try_join_next().is_some() {}
        }
        events.join_all().await;
        gate.flush().await;
        Ok(())
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        for file in [self.socket.clone(), self.socket.with_extension("lock")] {
            drop(fs::remove_file(file));
        }
    }
}

async fn reply(mut stream: tokio::net::UnixStream, gate: Gate, host: Host, caller: Caller) -> io::Result<()> {
    let mut event = Vec::new();
    timeout(ANSWER_TIME, stream.read_to_end(&mut event)).await??;
    let answered: Answered = answer(&gate, host, caller, &serde_json::from_slice(&event)?).await;
    stream.write_all(&serde_json::to_vec(&answered)?).await
}
