//! A connection that fails once its client has kept it waiting for too long.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};

pub(super) struct Watched {
    stream: TcpStream,
    limit: Duration,
    moved: Instant,
    /// Each request that is being answered holds a clone. Until it is done, the client may well be silent.
    answering: Weak<()>,
    /// It is moved on only when it rings, which is cheaper than on every byte.
    alarm: Pin<Box<Sleep>>,
}

impl Watched {
    pub(super) fn new(stream: TcpStream, limit: Duration, answering: &Arc<()>) -> Self {
        Self {
            stream,
            limit,
            answering: Arc::downgrade(answering),
            moved: Instant::now(),
            alarm: Box::pin(sleep(limit)),
        }
    }

    fn watch<T>(&mut self, cx: &mut Context<'_>, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_ready() {
            self.moved = Instant::now();
            return progress;
        }
        while self.alarm.as_mut().poll(cx).is_ready() {
            match self.limit.checked_sub(self.moved.elapsed()).filter(|left| !left.is_zero()) {
                Some(left) => self.alarm.set(sleep(left)),
                None => return Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            }
        }
        Poll::Pending
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if read.is_pending() && self.answering.strong_count() > 1 {
            return read;
        }
        self.watch(cx, read)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.watch(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
