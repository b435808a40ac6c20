//! Cuts a byte stream into events without changing a byte of it.

use std::ops::Range;

/// How a body is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Sse,
    Lines,
    /// Lines that each have a code before their JSON.
    Coded,
    /// AWS's binary event stream.
    Aws,
    /// HTML or XML, which is only read whole.
    Markup,
    Text,
    /// Declared as text, which streams of events or of lines often are.
    Unknown,
}

const BOM: &[u8] = b"\xef\xbb\xbf";
const SSE_STARTS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
/// The key under which a payload has the code of its line.
pub(super) const LINE_CODE: &str = ":code";

impl Framing {
    /// What a body that starts this way is, or `None` if it is too early to tell.
    pub(crate) fn sniff(start: &[u8], finished: bool) -> Option<Self> {
        let body = start.strip_prefix(BOM).unwrap_or(start).trim_ascii_start();
        let could_become = |mark: &[u8]| mark.starts_with(body);
        if SSE_STARTS.iter().any(|mark| body.starts_with(mark)) {
            Some(Self::Sse)
        } else if body.starts_with(b"{") {
            Some(Self::Lines)
        } else if matches!(body, [b'0'..=b'9' | b'a'..=b'k', b':', b'"' | b'{' | b'[', ..]) {
            Some(Self::Coded)
        } else if !finished
            && start.len() < 64
            && (SSE_STARTS.into_iter().any(could_become)
                || could_become(BOM)
                || matches!(body, [_] | [_, b':']))
        {
            None
        } else {
            Some(Self::Text)
        }
    }
}

#[derive(Debug)]
pub(crate) struct Framer {
    pub framing: Framing,
    buffer: Vec<u8>,
    /// Where the next frame starts, where its last line starts, and how far it has been searched.
    start: usize,
    line: usize,
    searched: usize,
    after_cr: bool,
}

impl Framer {
    pub(crate) fn new(framing: Framing) -> Self {
        Self { framing, buffer: Vec::new(), start: 0, line: 0, searched: 0, after_cr: false }
    }

    /// The events of a whole body.
    pub(super) fn split(body: &str, framing: Framing) -> Vec<&str> {
        let mut framer = Self::new(framing);
        framer.push(body.as_bytes());
        std::iter::from_fn(|| body.get(framer.next(true)?)).collect()
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.start);
        (self.line, self.searched, self.start) = (self.line - self.start, self.searched - self.start, 0);
        self.buffer.shrink_to(2 * (self.buffer.len() + bytes.len()));
        self.buffer.extend_from_slice(bytes);
    }

    /// The bytes that no frame holds yet.
    pub(crate) fn pending(&self) -> usize {
        self.buffer.len() - self.start
    }

    pub(crate) fn bytes(&self, frame: Range<usize>) -> &[u8] {
        self.buffer.get(frame).unwrap_or_default()
    }

    /// The next complete frame. Once `finished`, whatever is left counts as one.
    pub(crate) fn next(&mut self, finished: bool) -> Option<Range<usize>> {
        let rest = self.buffer.get(self.start..).filter(|rest| !rest.is_empty())?;
        if self.framing == Framing::Unknown {
            self.framing = Framing::sniff(rest, finished)?;
        }
        let end = match self.framing {
            Framing::Sse => self.event_end(),
            Framing::Aws => {
                let length =
                    rest.first_chunk().and_then(|length| usize::try_from(u32::from_be_bytes(*length)).ok());
                length.filter(|length| *length <= rest.len()).map(|length| self.start + length.max(1))
            }
            Framing::Lines | Framing::Coded => {
                let from = std::mem::replace(&mut self.searched, self.buffer.len());
                memchr::memchr(b'\n', self.buffer.get(from..)?).map(|at| from + at + 1)
            }
            Framing::Text | Framing::Markup | Framing::Unknown => match std::str::from_utf8(rest) {
                Err(cut) if cut.error_len().is_none() => {
                    Some(self.start + cut.valid_up_to()).filter(|end| *end > self.start)
                }
                _ => Some(self.buffer.len()),
            },
        };
        let end = end.or(finished.then_some(self.buffer.len()))?;
        (self.line, self.searched) = (end, end);
        Some(std::mem::replace(&mut self.start, end)..end)
    }

    fn event_end(&mut self) -> Option<usize> {
        loop {
            let from = std::mem::replace(&mut self.searched, self.buffer.len());
            let rest = self.buffer.get(from..).filter(|rest| !rest.is_empty())?;
            // The second half of a CRLF that straddled two reads.
            if std::mem::take(&mut self.after_cr) && rest.starts_with(b"\n") {
                if from == self.start {
                    return Some(from + 1);
                }
                (self.line, self.searched) = (from + 1, from + 1);
                continue;
            }
            let at = from + memchr::memchr2(b'\r', b'\n', rest)?;
            let ending = self.buffer.get(at..)?;
            let next = at + if ending.starts_with(b"\r\n") { 2 } else { 1 };
            self.after_cr = ending == b"\r";
            if at == self.line {
                return Some(next);
            }
            (self.line, self.searched) = (next, next);
        }
    }
}

/// The name and data of an SSE event. `None` for a comment or another event without data.
pub(crate) fn sse_fields(event: &str) -> Option<(&str, String)> {
    let mut name = "";
    let mut data = None::<String>;
    for line in event.split(['\r', '\n']) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match (field, &mut data) {
            ("event", _) => name = value,
            ("data", Some(data)) => data.extend(["\n", value]),
            ("data", None) => data = Some(value.to_owned()),
            _ => {}
        }
    }
    Some((name, data?))
}

/// An SSE event with other data, and the rest of its fields as they were.
pub(crate) fn sse_with_data(event: &str, data: &str) -> String {
    let fields = event.split(['\r', '\n']).filter(|line| !line.is_empty() && !line.starts_with("data"));
    let data = data.split('\n').map(|line| format!("data: {line}"));
    fields.map(str::to_owned).chain(data).map(|line| line + "\n").collect::<String>() + "\n"
}
