//! What source code does, as far as patterns can tell.

use serde_json::Value;

use super::{Purpose, http, name, statements};
use crate::{
    action::{SIGNS, shell::is_precious, sql},
    lexicon::{Lexicon, Trait},
};

/// Code writes if it mutates through GraphQL, SQL, HTTP, the file system or a client's method.
pub(crate) fn read(code: &str, lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let patterns = &SIGNS.patterns;
    let mut purpose = Purpose { scripted: true, ..Purpose::default() };
    if let Some(mutations) = http::graphql(code, lexicon) {
        purpose.join(mutations);
    }
    // A string that does not parse is as likely a sentence as SQL.
    let statements =
        patterns.sql_in_code.groups(code).flatten().flat_map(|text| sql::parse(&text.replace("%s", "?")));
    let statements: Vec<_> = statements.filter(|statement| statement.class != sql::Class::Unparsed).collect();
    if !statements.is_empty() {
        purpose.join(statements::read(statements, lexicon));
    }
    if patterns.file_write.is_in(code) {
        purpose.kinds |= kinds.named("save");
    }
    purpose.destroys = patterns.tree_removal.groups(code).flatten().any(|path| is_precious("", path));

    let method =
        if patterns.graphql.is_in(code) { None } else { patterns.http_write.groups(code).flatten().next() };
    let request = |method: &str, url: &str| {
        let request =
            http::Request { method: method.to_ascii_uppercase(), url: url.to_owned(), body: Value::Null };
        http::read(&request, lexicon)
    };
    for target in patterns.api_call.groups(code).flatten() {
        match method {
            Some(method) if target.starts_with('/') => purpose.join(request(method, target)),
            _ => purpose.join(client_method(target, lexicon).unwrap_or_default()),
        }
    }
    if let Some(method) = method
        && purpose.kinds.is_empty()
    {
        purpose.join(request(method, ""));
    }
    purpose.kinds |= kinds.with(Trait::Reads);
    purpose
}

/// `.refunds.create` or `.send_email` reaches outside, and `.append` or `.update` does not.
fn client_method(target: &str, lexicon: &Lexicon) -> Option<Purpose> {
    if !target.starts_with('.') || !target.contains('_') && target.matches('.').count() < 2 {
        return None;
    }
    let kinds = &lexicon.kinds;
    let step = name::read(target, lexicon);
    let local = kinds.named("delete")
        | kinds.with(Trait::Broad)
        | kinds.with(Trait::Textual)
        | kinds.with(Trait::Reads);
    let reaches_outside = !step.things.is_empty() || !(step.kinds - local).is_empty();
    (step.writes(lexicon) && reaches_outside).then_some(step)
}
