//! Keeps one comment with the latest report on a pull request or a merge request.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use serde_json::{Value, json};

use crate::{
    app::relay::Poster,
    types::{json::Fields, text::clip},
};

/// What tells our comment from the others.
const MARK: &str = "<!-- tower-receipts report -->";
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 30;
/// GitHub takes 65,536 characters.
const MAX_BYTES: usize = 65_000;

/// A request's comments, at GitHub or at GitLab.
struct Thread {
    /// Where they are listed and added.
    list: String,
    /// Where, with its id added, one is changed, and by which method.
    one: String,
    change: Method,
    token: String,
}

fn variable(name: &str) -> Result<String, String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .ok_or(format!("a comment needs {name} in the environment"))
}

impl Thread {
    /// `None` if the job is not for a request, as when it runs on a push.
    fn from_environment() -> Result<Option<Self>, String> {
        if variable("GITLAB_CI").is_ok() {
            let Ok(request) = variable("CI_MERGE_REQUEST_IID") else { return Ok(None) };
            let project = variable("CI_MERGE_REQUEST_PROJECT_ID").or_else(|_| variable("CI_PROJECT_ID"))?;
            let list =
                format!("{}/projects/{project}/merge_requests/{request}/notes", variable("CI_API_V4_URL")?);
            return Ok(Some(Self {
                one: list.clone(),
                list,
                change: Method::PUT,
                token: variable("GITLAB_TOKEN")?,
            }));
        }
        let issues =
            format!("{}/repos/{}/issues", variable("GITHUB_API_URL")?, variable("GITHUB_REPOSITORY")?);
        let path = variable("GITHUB_EVENT_PATH")?;
        let event = std::fs::read(&path).map_err(|error| format!("{path}: {error}"))?;
        let event: Value = serde_json::from_slice(&event).map_err(|error| format!("{path}: {error}"))?;
        let Some(number) = event.at("pull_request").at("number").as_u64() else { return Ok(None) };
        let (list, one) = (format!("{issues}/{number}/comments"), format!("{issues}/comments"));
        Ok(Some(Self { list, one, change: Method::PATCH, token: variable("GITHUB_TOKEN")? }))
    }

    async fn ask(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Value, String> {
        let token = HeaderValue::try_from(format!("Bearer {}", self.token))
            .map_err(|_| "the token is not valid in a header")?;
        let headers = HeaderMap::from_iter([
            (header::AUTHORIZATION, token),
            (header::USER_AGENT, HeaderValue::from_static("tower-receipts")),
        ]);
        let poster = Poster::new(url, headers, Duration::from_secs(30)).map_err(|error| error.to_string())?;
        let answer = poster.send(method, body).await.map_err(|cause| format!("{url}: {cause}"))?;
        if !answer.status().is_success() {
            return Err(format!(
                "{url} answered {}; the token needs leave to write to pull requests",
                answer.status()
            ));
        }
        Ok(answer.body().parse().unwrap_or_default())
    }

    async fn our_comment(&self) -> Result<Option<u64>, String> {
        for page in 1..=MAX_PAGES {
            let listed = self
                .ask(Method::GET, &format!("{}?per_page={PAGE_SIZE}&page={page}", self.list), None)
                .await?;
            let comments = listed.as_array().map_or(&[][..], Vec::as_slice);
            if let Some(ours) = comments.iter().find(|comment| comment.text("body").starts_with(MARK)) {
                return Ok(ours.at("id").as_u64());
            }
            if comments.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(None)
    }
}

/// Posts `markdown`, or puts it in place of the last report. Returns whether there was a request to comment on.
pub(crate) async fn post(markdown: &str) -> Result<bool, String> {
    let Some(thread) = Thread::from_environment()? else { return Ok(false) };
    let body = json!({ "body": format!("{MARK}\n{}", clip(markdown, MAX_BYTES)) });
    match thread.our_comment().await? {
        Some(id) => thread.ask(thread.change.clone(), &format!("{}/{id}", thread.one), Some(&body)).await?,
        None => thread.ask(Method::POST, &thread.list, Some(&body)).await?,
    };
    Ok(true)
}
