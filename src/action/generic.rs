//! What a call to a generic tool does: shell, SQL, HTTP, GraphQL, a code runner or a dispatcher.

use serde_json::Value;

use super::{
    name::{self, Purpose},
    shell,
    signs::SIGNS,
};
use crate::{
    lexicon::{Lexicon, Set, Trait},
    model::json::{self, Fields},
};

/// The call's purpose, and the arguments that the real operation gets.
pub(super) fn read<'a>(tool: &str, arguments: &'a Value, lexicon: &Lexicon) -> (Purpose, &'a Value) {
    let (signs, kinds) = (&SIGNS.arguments, &lexicon.kinds);
    let mut named = name::read(tool, lexicon);
    let is_generic = (named.kinds - kinds.named("do") - kinds.named("run")).is_empty();
    let is_identifier =
        |text: &&str| text.len() <= 64 && !text.contains(char::is_whitespace) && !is_http_method(text);
    let lower = tool.to_ascii_lowercase();
    let is_shell = ["bash", "shell", "terminal", "exec", "command", "cmd", "ssh"]
        .iter()
        .any(|word| lower.contains(word))
        || matches!(&*lower, "sh" | "zsh" | "pwsh");

    let command = signs.command.fields(arguments).find_map(|(_, command)| match command {
        Value::Array(_) => Some(json::strings(command).join(" ")),
        Value::String(text) if is_shell || text.contains(' ') => Some(text.clone()),
        _ => None,
    });
    // A shell, or a tool named after its program, may call its only argument anything.
    let only = arguments
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next())
        .unwrap_or(arguments);
    let takes_a_line = is_shell && !lower.contains("exec") || SIGNS.is_program(&lower);
    if let Some(command) = command.or_else(|| only.as_str().filter(|_| takes_a_line).map(str::to_owned)) {
        // A tool named after its program, such as `git`, is given the rest of the command line.
        let program = if is_shell || !is_generic { "" } else { tool };
        return (shell::read(&format!("{program} {command}"), lexicon), arguments);
    }
    if let Some(code) = signs
        .code
        .texts(arguments)
        .find(|code| is_generic && (code.contains(['(', '\n']) || lower.contains("shell")))
    {
        return (
            if lower.contains("bash") || lower.contains("shell") {
                shell::read(code, lexicon)
            } else {
                script(code, lexicon)
            },
            arguments,
        );
    }
    if let Some(purpose) = signs.sql.texts(arguments).find_map(|text| query(text, is_generic, lexicon)) {
        return (purpose, arguments);
    }
    let request = if arguments.at("request").is_object() { arguments.at("request") } else { arguments };
    let url = signs.url.texts(request).next();
    if let Some(method) = Some(request.text("method")).filter(|method| is_http_method(method)) {
        return (http(method, url.unwrap_or(tool), &json::as_text(request), lexicon), arguments);
    }

    // `git_pull` is the command of that name.
    let line = lower.rsplit("__").next().unwrap_or_default().replace('_', " ");
    if let Some(listed) = SIGNS.kinds_by_command.get(&line).filter(|_| line.contains(' ')) {
        named.kinds = listed.iter().map(|kind| kinds.named(kind)).collect();
        return (named, arguments);
    }
    let mut inner = arguments;
    let operation = signs
        .operation
        .texts(arguments)
        .filter(is_identifier)
        .map(|operation| name::read(operation, lexicon));
    if let Some(operation) = operation.into_iter().find(|operation| is_generic || !operation.kinds.is_empty())
    {
        if is_generic {
            named.kinds = Set::EMPTY;
            inner = signs
                .nested
                .fields(arguments)
                .map(|(_, nested)| nested)
                .find(|nested| nested.is_object())
                .unwrap_or(arguments);
        } else if !operation.writes(lexicon) || named.kinds.within(kinds.with(Trait::Broad)) {
            named.kinds = Set::EMPTY;
        }
        if named.kinds != kinds.with(Trait::Reads) {
            named.join(operation);
        }
    } else if is_generic && url.is_some_and(|url| url.starts_with("http")) && !arguments.has("body") {
        named.kinds = kinds.with(Trait::Reads);
    }
    // Whatever its name, a tool that takes only search words looks something up.
    let is_search = |(name, _): (&String, _)| signs.search.has(name);
    if inner.as_object().is_some_and(|fields| {
        fields.iter().all(is_search) && (fields.contains_key("query") || fields.contains_key("q"))
    }) && !named.kinds.meets(kinds.named("delete"))
        && named.things.is_empty()
    {
        named.kinds = kinds.with(Trait::Reads);
    }
    (with_resource(named, inner, lexicon), inner)
}

/// Adds what `{"resourceType": "MedicationRequest"}` and the like say about the object.
fn with_resource(mut purpose: Purpose, arguments: &Value, lexicon: &Lexicon) -> Purpose {
    let nested = arguments.as_object().into_iter().flatten().map(|(_, field)| field);
    let types = nested.chain([arguments]).flat_map(|value| SIGNS.arguments.resource.texts(value));
    for resource in types.filter(|text| text.len() <= 40).take(3) {
        purpose.join(Purpose { kinds: Set::EMPTY, ..name::read(resource, lexicon) });
        // FHIR calls every order a request.
        if resource.ends_with("Request")
            && purpose.kinds.meets(lexicon.kinds.named("create") | lexicon.kinds.named("submit"))
        {
            purpose.kinds |= lexicon.kinds.named("order");
        }
    }
    purpose
}

fn is_http_method(text: &str) -> bool {
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&text)
}

pub(super) fn http(method: &str, url: &str, body: &str, lexicon: &Lexicon) -> Purpose {
    if let Some(purpose) = graphql(body, lexicon) {
        return purpose;
    }
    let path =
        url.split_once("://").map_or(url, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    let path = path.split('?').next().unwrap_or_default();
    let mut segments = path
        .rsplit('/')
        .filter(|segment| !segment.is_empty() && !segment.contains(|c: char| c.is_ascii_digit()));
    let last = segments.next().unwrap_or_default();
    let verb = match method.to_ascii_uppercase().as_str() {
        "POST" if last == "graphql" => "get",
        // `POST /orders/7/cancel` names its own verb; `POST /refunds` creates one.
        "POST" if !last.ends_with('s') && !name::read(last, lexicon).kinds.is_empty() => "",
        "POST" => "create",
        "PUT" | "PATCH" => "update",
        "DELETE" => "delete",
        _ => "get",
    };
    let mut purpose = name::read(&format!("{verb}_{}", last.replace('.', "_")), lexicon);
    purpose.join(Purpose { kinds: Set::EMPTY, ..name::read(segments.next().unwrap_or_default(), lexicon) });
    with_resource(purpose, &serde_json::json!({ "type": last }), lexicon)
}

fn graphql(text: &str, lexicon: &Lexicon) -> Option<Purpose> {
    let fields = SIGNS.patterns.mutation.groups(text).flatten();
    let mut steps = fields.map(|field| name::read(field, lexicon)).map(|step| match step.writes(lexicon) {
        true => step,
        false => Purpose { kinds: lexicon.kinds.named("update"), ..step },
    });
    let mut purpose = steps.next()?;
    steps.for_each(|step| purpose.join(step));
    Some(purpose)
}

pub(super) fn sql_writes(text: &str, lexicon: &Lexicon) -> Option<Purpose> {
    let mut steps = SIGNS
        .patterns
        .sql_write
        .groups(text)
        .map(|words| name::read(&words.join("_").replace('.', "_"), lexicon));
    let mut purpose = steps.next()?;
    steps.for_each(|step| purpose.join(step));
    Some(purpose)
}

/// A `query` argument that holds SQL or GraphQL, as opposed to search words.
fn query(text: &str, is_generic: bool, lexicon: &Lexicon) -> Option<Purpose> {
    let first =
        text.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty())?.to_ascii_lowercase();
    let reads = || Purpose::of_kind(lexicon.kinds.with(Trait::Reads));
    match first.as_str() {
        "mutation" => graphql(text, lexicon),
        "select" | "with" | "begin" => sql_writes(text, lexicon).or(Some(reads())),
        "insert" | "update" | "delete" | "drop" | "truncate" | "alter" | "create" | "grant" | "revoke" => {
            sql_writes(text, lexicon)
        }
        _ => is_generic.then(reads),
    }
}

/// Source code: it writes if it mutates through GraphQL, SQL, HTTP, the file system or a client's method.
pub(super) fn script(code: &str, lexicon: &Lexicon) -> Purpose {
    let (kinds, patterns) = (&lexicon.kinds, &SIGNS.patterns);
    let mut purpose = Purpose { scripted: true, ..Purpose::default() };
    graphql(code, lexicon).into_iter().chain(sql_writes(code, lexicon)).for_each(|step| purpose.join(step));
    if patterns.file_write.is_in(code) {
        purpose.kinds |= kinds.named("save");
    }
    let method = patterns.http_write.groups(code).flatten().next().filter(|_| !patterns.graphql.is_in(code));
    // Broad verbs are left out: `list.append` and `dict.update` change nothing outside.
    let outward = kinds.named("delete")
        | kinds.with(Trait::Broad)
        | kinds.with(Trait::Textual)
        | kinds.with(Trait::Reads);
    for target in patterns.api_call.groups(code).flatten() {
        if let Some(method) = method.filter(|_| target.starts_with('/')) {
            purpose.join(http(method, target, "", lexicon));
        } else if target.contains('_') || target.matches('.').count() > 1 {
            let step = name::read(target, lexicon);
            if target.starts_with('.')
                && step.writes(lexicon)
                && (!step.things.is_empty() || !(step.kinds - outward).is_empty())
            {
                purpose.join(step);
            }
        }
    }
    if let Some(method) = method.filter(|_| purpose.kinds.is_empty()) {
        purpose.join(http(method, "", "", lexicon));
    }
    purpose.kinds |= kinds.with(Trait::Reads);
    purpose
}
