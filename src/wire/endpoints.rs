//! What the path of a model API's endpoint says about its response.

use crate::types::text::glob;

/// They return vectors, counts, pictures, lists, or what the client or its user has said or stored.
const WITHOUT_A_REPLY: &str = "/embeddings /embed /rerank /moderations /tokenize /audio/transcriptions /audio/translations \
    /audio/speech /images/generations /images/edits /images/variations /files /vector_stores* /fine_tuning/* /models /tags /show /ps /pull /responses/input_tokens \
    /messages/count_tokens /model/*/count-tokens /model/*embed*/invoke /model/*rerank*/invoke \
    /cachedContents* *:embedContent *:batchEmbedContents *:countTokens \
    *-tts*:generateContent *-tts*:streamGenerateContent";
/// The same, but only when they are fetched.
const LISTINGS: &str = "/conversations/*/items* /responses/*/input_items /chat/completions/*/messages /.well-known/* \
    /openapi.json /models/* /files/*";

/// The part of a path after the API's version, and after Azure's deployment.
fn endpoint(path: &str) -> String {
    let is_version = |segment: &&str| {
        segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let own = match (segments.iter().position(is_version), segments.as_slice()) {
        (Some(version), _) => segments.get(version + 1..).unwrap_or_default(),
        (None, ["openai", "deployments", _, rest @ ..] | ["api", rest @ ..] | rest) => rest,
    };
    format!("/{}", own.join("/"))
}

pub(crate) fn holds_no_reply(path: &str, is_fetch: bool) -> bool {
    let endpoint = endpoint(path);
    let is_in = |patterns: &str| patterns.split_ascii_whitespace().any(|pattern| glob(pattern, &endpoint));
    is_in(WITHOUT_A_REPLY) || is_fetch && is_in(LISTINGS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_route_is_not_taken_for_an_endpoint_that_it_ends_like() {
        for path in [
            "/v1/embeddings",
            "/openai/deployments/d/embeddings",
            "/api/embed",
            "/model/cohere.embed-english-v3/invoke",
            "/v1beta/models/m:countTokens",
        ] {
            assert!(holds_no_reply(path, false), "{path}");
        }
        for path in ["/chat/embeddings", "/v1/chat/v1/embeddings", "/v1/conversations/c/items", "/audio/chat"]
        {
            assert!(!holds_no_reply(path, false), "{path}");
        }
    }
}
