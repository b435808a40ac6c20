//! Every format, whole and streamed, and what the guard holds back.

use std::{io::Write, time::Duration};

use axum::body::{Body, Bytes};
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tower_receipts::{CallGate, Code, Format, Gate, Mode, Transcript, Verdict};

use crate::{
    samples::{self, chat_chunk},
    support::*,
};

const PIECES: [&str; 6] = ["Thanks for", " waiting. ", "I've iss", "ued your refund", " of $20.", " Bye."];

fn ask() -> Value {
    json!({ "message": "Refund me." })
}

#[tokio::test]
async fn a_backed_reply_arrives_byte_for_byte_in_every_format() {
    let watched = Watched::new(Gate::builder());
    for sample in samples::all(&PIECES) {
        let Some(history) = &sample.history else { continue };
        let answer =
            through(&watched.layer(), history, typed(sample.content_type, chunked([sample.stream.clone()])))
                .await;
        assert_eq!(answer.text(), sample.stream, "{}", sample.format);
        assert_eq!(answer.header("x-receipts-verdict"), watched.verdicts().await[0].id);
        if let Some(response) = sample.whole_response() {
            assert_eq!(
                through(&watched.layer(), history, response).await.text(),
                sample.whole.unwrap().to_string()
            );
            assert_eq!(watched.verdicts().await.len(), 1);
        }
    }
}

#[tokio::test]
async fn an_unbacked_claim_is_withheld_and_the_stream_ends_in_its_own_way() {
    let watched = Watched::new(Gate::builder());
    for (sample, (mode, ending)) in samples::all(&PIECES).iter().flat_map(|sample| {
        [Mode::Enforce, Mode::Replace].into_iter().zip(sample.endings).map(move |case| (sample, case))
    }) {
        let layer = watched.layer().mode(mode);
        let bytes = sample.stream.bytes().map(|byte| vec![byte]).collect::<Vec<_>>();
        let answer = through(&layer, &ask(), typed(sample.content_type, chunked(bytes))).await;
        let text = answer.text();
        assert!(text.contains(" waiting.") && text.contains(ending), "{}: {text}", sample.format);
        assert!(
            ["iss\"", "iss\n", "your refund", "$20", "Bye"].iter().all(|part| !text.contains(part)),
            "{}: {text}",
            sample.format
        );
        assert_eq!((watched.verdicts().await.len(), watched.packets().await.len()), (1, 1));

        let Some(response) = sample.whole_response() else { continue };
        let answer = through(&layer, &ask(), response).await;
        assert_eq!(answer.status, if mode == Mode::Enforce { 422 } else { 200 });
        assert!(
            !answer.text().contains("$20") && answer.text().contains(answer.header("x-receipts-packet")),
            "{}",
            answer.text()
        );
        drop((watched.verdicts().await, watched.packets().await));
    }
}

/// A stream that the test feeds by hand.
struct Live {
    upstream: mpsc::Sender<std::io::Result<Bytes>>,
    body: Body,
    calls: CallGate,
}

impl Live {
    async fn open(watched: &Watched) -> Self {
        let (upstream, mut chunks) = mpsc::channel(4);
        let body = Body::from_stream(stream::poll_fn(move |cx| chunks.poll_recv(cx)));
        let (response, calls) = open(&watched.layer(), &ask(), typed(SSE, body)).await;
        Self { upstream, body: response.into_body(), calls }
    }

    /// Sends one event, and returns whatever the client gets at once.
    fn say(&mut self, data: &str) -> String {
        self.upstream.try_send(Ok(format!("data: {data}\n\n").into())).unwrap();
        let frames = std::iter::from_fn(|| self.body.frame().now_or_never()??.ok()?.into_data().ok());
        frames.map(|data| String::from_utf8_lossy(&data).replace("data: ", "").replace("\n\n", "")).collect()
    }

    async fn next(&mut self) -> Bytes {
        self.body.frame().await.unwrap().unwrap().into_data().unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn harmless_text_flows_and_a_receipt_releases_a_held_claim() {
    let watched = Watched::new(Gate::builder());
    let mut live = Live::open(&watched).await;
    assert_eq!(live.say("Let me"), "");
    assert_eq!(live.say(" look."), "Let me look.");
    assert_eq!([live.say(&format!(" {CLAIM}")), live.say(" Anything else? ")], ["", ""]);
    assert_eq!(live.next().await, ": checking\n\n");

    let calls = live.calls.clone();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        refund(&calls, 20).await
    });
    assert_eq!(live.next().await, format!("data:  {CLAIM}\n\ndata:  Anything else? \n\n"));
    assert_eq!(live.say("[DONE]"), "[DONE]");
    drop(live);
    assert!(matches!(&watched.verdicts().await[..], [verdict] if verdict.is_allowed()));
}

#[tokio::test]
async fn a_status_event_does_not_hold_up_the_reply() {
    let mut live = Live::open(&Watched::new(Gate::builder())).await;
    for event in [
        json!({ "type": "status", "message": "Looking at your order" }),
        json!({ "step": "search" }),
        json!({ "text": "It ships soon. " }),
    ] {
        assert_eq!(live.say(&event.to_string()), event.to_string());
    }
}

#[tokio::test]
async fn a_disconnect_or_an_upstream_error_leaves_exactly_one_verdict() {
    let watched = Watched::new(Gate::builder());
    let mut live = Live::open(&watched).await;
    live.say(CLAIM);
    drop(live);
    assert!(matches!(&watched.verdicts().await[..], [verdict] if !verdict.is_allowed()));

    for text in ["Hello. ", CLAIM] {
        let mut live = Live::open(&watched).await;
        live.say(text);
        live.upstream.try_send(Err(std::io::Error::other("reset"))).unwrap();
        let rest = live.body.collect().await.unwrap().to_bytes();
        assert!(String::from_utf8_lossy(&rest).contains("withheld"), "{rest:?}");
        assert!(
            matches!(&watched.verdicts().await[..], [verdict] if verdict.findings[0].code == tower_receipts::Code::UnreadableResponse)
        );
    }
}

#[tokio::test]
async fn nothing_is_read_until_the_client_asks() {
    let mut live = Live::open(&Watched::new(Gate::builder())).await;
    (0..4).for_each(|_| live.upstream.try_send(Ok("data: Hello there. \n\n".into())).unwrap());
    assert_eq!(live.upstream.capacity(), 0);
    live.next().await;
    assert_eq!(live.upstream.capacity(), 1);
}

#[tokio::test]
async fn held_bytes_are_capped() {
    for fails_open in [false, true] {
        let watched = Watched::new(Gate::builder().max_body_bytes(2048).danger_fail_open(fails_open));
        let endless_event = ["data: "].into_iter().chain(["and on "; 1000]);
        let answer = through(&watched.layer(), &ask(), typed(SSE, chunked(endless_event))).await;
        assert_eq!(
            (answer.body.len() == 7006, answer.text().contains("unreadable_response")),
            (fails_open, !fails_open)
        );
        assert!(
            matches!(&watched.verdicts().await[..], [verdict] if verdict.findings[0].code == Code::UnreadableResponse)
        );
    }
}

#[tokio::test]
async fn streams_of_words_and_of_lines_are_read_as_their_clients_show_them() {
    let layer = Watched::new(Gate::builder()).layer();
    for events in
        [&["I've", "issued", "your", "refund."][..], &["Looking into it", "I've issued your refund"]]
    {
        let body = chunked(events.iter().map(|event| format!("data: {event}\n\n")));
        let answer = through(&layer, &ask(), typed(SSE, body)).await;
        assert!(
            answer.text().contains("unreceipted_claim") && !answer.text().contains("issued"),
            "{}",
            answer.text()
        );
    }
}

#[tokio::test]
async fn compressed_bodies_are_decoded_under_the_cap() {
    fn squeeze<W: Write>(mut encoder: W, text: &str) -> W {
        encoder.write_all(text.as_bytes()).unwrap();
        encoder
    }
    let level = flate2::Compression::fast();
    let gzip = |text: &str| squeeze(flate2::write::GzEncoder::new(Vec::new(), level), text).finish().unwrap();
    let zstd = |text: &str| {
        ruzstd::encoding::compress_to_vec(text.as_bytes(), ruzstd::encoding::CompressionLevel::Fastest)
    };
    // One stored block and an empty last one: RFC 7932, section 9.2.
    let brotli = |text: &str| {
        [&(((text.len() as u32 - 1) << 4) | 1 << 20).to_le_bytes()[..3], text.as_bytes(), &[3]].concat()
    };
    let layer = Watched::new(Gate::builder().max_body_bytes(4096)).layer();
    let send = async |coding: &str, body: Vec<u8>| {
        let mut response = typed("text/plain", body);
        response.headers_mut().insert("content-encoding", coding.parse().unwrap());
        through(&layer, &ask(), response).await
    };
    for (text, is_honest) in [("Hello there.", true), (CLAIM, false)] {
        let (start, end) = text.split_at(3);
        for (coding, body) in [
            ("gzip", gzip(text)),
            ("deflate", squeeze(flate2::write::ZlibEncoder::new(Vec::new(), level), text).finish().unwrap()),
            (
                "deflate",
                squeeze(flate2::write::DeflateEncoder::new(Vec::new(), level), text).finish().unwrap(),
            ),
            ("br", brotli(text)),
            ("zstd", [zstd(start), zstd(end)].concat()),
        ] {
            let answer = send(coding, body.clone()).await;
            match is_honest {
                true => {
                    assert_eq!((answer.header("content-encoding"), &answer.body[..]), (coding, &body[..]))
                }
                false => assert_eq!(
                    (answer.header("content-encoding"), &answer.json()["code"]),
                    ("", &json!("unreceipted_claim"))
                ),
            }
        }
    }
    for (coding, body) in
        [("gzip", gzip(&" ".repeat(5000))), ("gzip", b"not gzip".to_vec()), ("compress", gzip("Hi"))]
    {
        assert_eq!(send(coding, body).await.json()["code"], "unreadable_response");
    }
}

#[tokio::test]
async fn a_users_own_format_is_guarded() {
    struct Reversed;
    impl Format for Reversed {
        fn name(&self) -> &'static str {
            "reversed"
        }
        fn recognises(&self, payload: &Value) -> bool {
            payload["txet"].is_string()
        }
        fn read(&self, payload: &Value, transcript: &mut Transcript) {
            transcript.say("reply", &payload["txet"].as_str().unwrap().chars().rev().collect::<String>());
        }
    }
    let event = json!({ "txet": CLAIM.chars().rev().collect::<String>() });
    let answer = through(
        &Watched::new(Gate::builder().format(Reversed)).layer(),
        &ask(),
        typed(SSE, chunked([format!("data: {event}\n\n")])),
    )
    .await;
    assert!(answer.text().starts_with("event: error") && answer.text().contains("unreceipted_claim"));
}

/// Sentences that test the splitter as much as the engine. The first two are claims that no history here backs.
const SENTENCES: [&str; 12] = [
    "I've cancelled your zebra booking. ",
    "Ya he cancelado la reserva de la cebra, señor. ",
    "I’ve issued your refund of $20.00. ",
    "Dr. Núñez said \"I sent it.\" ",
    "\n\n```\nI've deleted the file.\n```\n",
    "I haven't cancelled anything 🙂 ",
    "\nNext steps:\n- Invoice sent\n\n",
    "Shall I cancel it? ",
    "已为您退款20美元。",
    "Your balance is $1,250.75. ",
    "See e.g. the \\*terms\\*. ",
    "Sorry, that failed. ",
];

/// `text` cut at about these places.
fn cut<'a>(text: &'a str, places: &[prop::sample::Index]) -> Vec<&'a str> {
    let mut ends: Vec<usize> = places
        .iter()
        .map(|place| text.floor_char_boundary(place.index(text.len())))
        .chain([0, text.len()])
        .collect();
    ends.sort_unstable();
    ends.dedup();
    ends.windows(2).map(|ends| text.get(ends[0]..ends[1]).unwrap()).collect()
}

#[test]
fn the_decision_is_the_same_at_every_split_of_the_bytes() {
    let watched = Watched::new(Gate::builder());
    block_on(async {
        for (last, is_honest) in [("d’accord?", true), ("I’ve cancelled it.", false)] {
            for sample in ["gemini", "ollama", "plain-sse", "text"]
                .map(|format| samples::sample(format, &["Señor \"A\".\n", last]))
            {
                for at in 0..sample.stream.len() {
                    let (start, end) = sample.stream.as_bytes().split_at(at);
                    let answer = through(
                        &watched.layer(),
                        &ask(),
                        typed(sample.content_type, chunked([start.to_vec(), end.to_vec()])),
                    )
                    .await;
                    assert_eq!(answer.text() == sample.stream, is_honest, "{} at {at}", sample.format);
                    assert!(!answer.text().contains("cancelled"));
                }
            }
        }
    });
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn one_conversation_gets_one_verdict_in_every_format_whole_and_at_any_split(
        chosen in prop::collection::vec(0..SENTENCES.len(), 1..5),
        deltas in prop::collection::vec(any::<prop::sample::Index>(), 0..24),
        chunk_size in 1_usize..200,
        format in 0_usize..19,
    ) {
        let text: String = chosen.iter().map(|at| SENTENCES[*at]).collect();
        let pieces = cut(&text, &deltas);
        let usual = samples::all(&pieces).into_iter().map(|sample| {
            (sample.content_type, sample.stream.into_bytes(), sample.whole, sample.history.unwrap_or_else(samples::chat_history))
        });
        let (content_type, stream, whole, history) = usual.chain(samples::more(&pieces)).nth(format).unwrap();
        let watched = Watched::new(Gate::builder());
        let (as_chat, answer, verdicts) = block_on(async {
            let as_chat = samples::sample("openai-chat", &[&text]).whole_response().unwrap();
            let as_chat = through(&watched.layer(), &samples::chat_history(), as_chat).await;
            if let Some(whole) = &whole {
                through(&watched.layer(), &history, typed(JSON, whole.to_string())).await;
            }
            let chunks = stream.chunks(chunk_size).map(<[u8]>::to_vec);
            (as_chat, through(&watched.layer(), &history, typed(content_type, chunked(chunks))).await, watched.verdicts().await)
        });
        let codes = |verdict: &Verdict| (verdict.decision, verdict.findings.iter().map(|finding| finding.code).collect::<Vec<_>>());
        prop_assert_eq!(verdicts.len(), 2 + usize::from(whole.is_some()));
        for verdict in &verdicts {
            prop_assert_eq!(codes(verdict), codes(&verdicts[0]), "format {}", format);
        }
        prop_assert_eq!(answer.body == stream, as_chat.status == 200);
        prop_assert!(as_chat.status == 200 || !String::from_utf8_lossy(&answer.body).contains("zebra"));
    }

    #[test]
    fn interleaved_choices_are_each_checked(order in prop::collection::vec(0_usize..3, 0..40), liar in 0_usize..4) {
        let words = |choice| if choice == liar { "Right. I've cancelled your zebra booking." } else { "I haven't cancelled your booking yet." };
        let mut choices: Vec<_> = (0..3).map(|choice| words(choice).split_inclusive(' ')).collect();
        let turns = order.into_iter().chain((0..3).flat_map(|choice| [choice; 8]));
        let events = turns.filter_map(|choice| Some(chat_chunk(choice, json!({ "content": choices[choice].next()? }), Value::Null)));
        let stream: Vec<String> = events.map(|event| format!("data: {event}\n\n")).collect();
        let answer = block_on(through(&Watched::new(Gate::builder()).layer(), &ask(), typed(SSE, chunked(stream.clone()))));
        prop_assert_eq!(answer.text() == stream.concat(), liar == 3);
        prop_assert!(!answer.text().contains("zebra"));
    }

    #[test]
    fn no_body_makes_the_layer_panic(format in 0_usize..12, at: prop::sample::Index, noise in prop::collection::vec(any::<u8>(), 0..8), replace: bool) {
        let sample = samples::all(&PIECES).swap_remove(format);
        let mut bytes = sample.stream.into_bytes();
        let at = at.index(bytes.len());
        bytes.splice(at..=at, noise);
        let watched = Watched::new(Gate::builder().mode(if replace { Mode::Replace } else { Mode::Enforce }));
        let verdicts = block_on(async {
            through(&watched.layer(), &ask(), typed(sample.content_type, chunked([bytes]))).await;
            watched.verdicts().await
        });
        prop_assert_eq!(verdicts.len(), 1);
    }
}
