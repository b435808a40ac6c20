//! Keeps one comment with the latest report on a pull request or a merge request.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use serde_json::{Value, json};

use crate::{
    app::relay::Poster,
    types::{json::Fields, text::clip},
};

/// Identifies our comment among the others.
const MARKER: &str = "<!-- tower-receipts report -->";
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 30;
/// GitHub takes 65,536 characters.
const MAX_BYTES: usize = 65_000;

/// A request's comments, at GitHub or at GitLab.
struct CommentApi {
    /// Where they are listed and added.
    list_url: String,
    /// A comment is edited at this URL followed by its id.
    edit_url: String,
    edit_method: Method,
    token: String,
}

fn variable(name: &str) -> Result<String, String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .ok_or(format!("a comment needs {name} in the environment"))
}

impl CommentApi {
    /// `None` if the job is not for a request, as when it runs on a push.
    fn from_environment() -> Result<Option<Self>, String> {
        if variable("GITLAB_CI").is_ok() {
            let Ok(request) = variable("CI_MERGE_REQUEST_IID") else { return Ok(None) };
            let project = variable("CI_MERGE_REQUEST_PROJECT_ID").or_else(|_| variable("CI_PROJECT_ID"))?;
            let list_url =
                format!("{}/projects/{project}/merge_requests/{request}/notes", variable("CI_API_V4_URL")?);
            return Ok(Some(Self {
                edit_url: list_url.clone(),
                list_url,
                edit_method: Method::PUT,
                token: variable("GITLAB_TOKEN")?,
            }));
        }
        let issues =
            format!("{}/repos/{}/issues", variable("GITHUB_API_URL")?, variable("GITHUB_REPOSITORY")?);
        let path = variable("GITHUB_EVENT_PATH")?;
        let event = std::fs::read(&path).map_err(|error| format!("{path}: {error}"))?;
        let event: Value = serde_json::from_slice(&event).map_err(|error| format!("{path}: {error}"))?;
        let Some(number) = event.at("pull_request").at("number").as_u64() else { return Ok(None) };
        let list_url = format!("{issues}/{number}/comments");
        let edit_url = format!("{issues}/comments");
        Ok(Some(Self { list_url, edit_url, edit_method: Method::PATCH, token: variable("GITHUB_TOKEN")? }))
    }

    async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Value, String> {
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
                "{url} answered {}; the token needs permission to write to pull requests",
                answer.status()
            ));
        }
        Ok(answer.body().parse().unwrap_or_default())
    }

    async fn our_comment(&self) -> Result<Option<u64>, String> {
        for page in 1..=MAX_PAGES {
            let listed = self
                .send(Method::GET, &format!("{}?per_page={PAGE_SIZE}&page={page}", self.list_url), None)
                .await?;
            let comments = listed.as_array().map_or(&[][..], Vec::as_slice);
            if let Some(ours) = comments.iter().find(|comment| comment.text("body").starts_with(MARKER)) {
                return Ok(ours.at("id").as_u64());
            }
            if comments.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(None)
    }
}

/// Posts `markdown`, or puts it in place of the last report.
///
/// Returns whether there was a request to comment on.
pub(crate) async fn post(markdown: &str) -> Result<bool, String> {
    let Some(api) = CommentApi::from_environment()? else { return Ok(false) };
    let body = json!({ "body": format!("{MARKER}\n{}", clip(markdown, MAX_BYTES)) });
    match api.our_comment().await? {
        Some(id) => api.send(api.edit_method.clone(), &format!("{}/{id}", api.edit_url), Some(&body)).await?,
        None => api.send(Method::POST, &api.list_url, Some(&body)).await?,
    };
    Ok(true)
}
