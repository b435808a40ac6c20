//! Content codings, decoded under a size cap.

use std::{borrow::Cow, io::Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError::ReadFrameHeaderError, ReadFrameHeaderError::SkipFrame};

/// Each coding is one more pass over up to the whole limit.
const MAX_CODINGS: usize = 3;

/// Undoes the codings that a `Content-Encoding` header lists.
pub(crate) fn decode<'a>(body: &'a [u8], header: &str, limit: usize) -> Result<Cow<'a, [u8]>, String> {
    let mut body = Cow::Borrowed(body);
    for (count, coding) in codings(header).rev().enumerate() {
        if count == MAX_CODINGS {
            return Err(format!("the body has more than {MAX_CODINGS} content codings"));
        }
        body = undo(&body, &coding.to_ascii_lowercase(), limit)?.into();
    }
    Ok(body)
}

pub(crate) fn codings(header: &str) -> impl DoubleEndedIterator<Item = &str> {
    header
        .split(',')
        .map(str::trim)
        .filter(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case("identity"))
}

fn undo(mut body: &[u8], coding: &str, limit: usize) -> Result<Vec<u8>, String> {
    let mut decoded = Vec::new();
    let broken = |error: &dyn std::fmt::Display| format!("the body's {coding} coding is broken: {error}");
    let mut drain = |reader: &mut dyn Read| {
        let room = limit.saturating_add(1).saturating_sub(decoded.len());
        match reader.take(room as u64).read_to_end(&mut decoded) {
            Ok(_) if decoded.len() > limit => {
                Err(format!("the body decodes to more than the limit of {limit} bytes"))
            }
            Ok(_) => Ok(()),
            Err(error) => Err(broken(&error)),
        }
    };
    match (coding, body) {
        ("gzip" | "x-gzip", _) => drain(&mut MultiGzDecoder::new(body))?,
        // Some servers leave out the zlib header that the standard asks for.
        ("deflate", [first, second, ..])
            if first & 0x0f == 8 && u16::from_be_bytes([*first, *second]) % 31 == 0 =>
        {
            drain(&mut ZlibDecoder::new(body))?;
        }
        ("deflate", _) => drain(&mut DeflateDecoder::new(body))?,
        ("br", _) => drain(&mut brotli_decompressor::Decompressor::new(body, 4096))?,
        // A client reads every frame, so a claim could hide in the second.
        ("zstd", _) => {
            while !body.is_empty() {
                match ruzstd::decoding::StreamingDecoder::new(&mut body) {
                    Ok(mut frame) => drain(&mut frame)?,
                    Err(ReadFrameHeaderError(SkipFrame { length, .. })) => {
                        body = body.get(length as usize..).ok_or_else(|| broken(&"a frame is cut short"))?;
                    }
                    Err(error) => return Err(broken(&error)),
                }
            }
        }
        _ => {
            return Err(format!(
                "the content coding {:?} is not known",
                crate::types::text::clip(coding, 20)
            ));
        }
    }
    Ok(decoded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skippable_zstd_frame_is_skipped() {
        let skippable = b"\x50\x2a\x4d\x18\x03\x00\x00\x00abc";
        let stored = b"\x28\xb5\x2f\xfd\x20\x02\x11\x00\x00hi";
        assert_eq!(*decode(&[&skippable[..], stored].concat(), "zstd", 100).unwrap(), *b"hi");
        assert!(decode(&skippable[..10], "zstd", 100).is_err());
    }
}
