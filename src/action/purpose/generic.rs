//! Weighs a tool's name against its description and its arguments.
//!
//! The model writes the arguments. They say what a generic tool does, such as a shell or an HTTP client. To any other
//! tool they can add a write, and never take one away.

use serde_json::Value;

use super::{Purpose, description, http, name, script, statements};
use crate::{
    action::{SIGNS, shell::Script, sql, values::role::is_amount},
    lexicon::{Lexicon, Set, Trait, terms},
    types::{
        Call, ToolDefinition,
        json::{self, Fields},
    },
};

pub(crate) fn read(call: &Call, definition: Option<&ToolDefinition>, lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let arguments = &call.arguments;
    let mut named = name::read(&call.tool, lexicon);
    let is_generic = is_generic_name(&named, lexicon);
    let asked = as_shell(&named, is_generic, arguments, lexicon)
        .or_else(|| as_code(is_generic, arguments, lexicon))
        .or_else(|| as_query(call, &named, is_generic, lexicon))
        .or_else(|| as_batch(is_generic, arguments, lexicon))
        .or_else(|| as_request(&named, is_generic, arguments, lexicon))
        .or_else(|| as_operation(&named, is_generic, arguments, lexicon));
    let mut purpose = match asked {
        Some(asked) if is_generic || !named.writes(lexicon) && asked.writes(lexicon) => asked,
        Some(asked) if asked.writes(lexicon) => {
            // In `issue_write {method: "delete"}` the argument says which write it is.
            if named.kinds.within(kinds.with(Trait::Broad)) {
                named.kinds = Set::EMPTY;
            }
            named.join(asked);
            named
        }
        Some(asked) => Purpose {
            kinds: named.kinds,
            name: named.name,
            words: named.words,
            things: named.things,
            ..asked
        },
        None => with_description(as_subcommand(named, lexicon), definition, arguments, lexicon),
    };
    if !purpose.writes(lexicon) && only_searches(arguments) || is_bare_search(&purpose, arguments, lexicon) {
        purpose.kinds = kinds.with(Trait::Reads);
    }
    if !purpose.scripted {
        let objects = arguments.as_object().into_iter().flat_map(|fields| fields.values()).chain([arguments]);
        for resource in objects.flat_map(|object| SIGNS.arguments.resource.texts(object)).take(3) {
            name::add_resource(&mut purpose, resource, lexicon);
        }
    }
    purpose
}

/// Whether a name leaves it to the arguments to say what is done.
pub(crate) fn is_generic_name(named: &Purpose, lexicon: &Lexicon) -> bool {
    let kinds = &lexicon.kinds;
    let names = &SIGNS.names;
    let first = named.name.first().map_or("", |word| word);
    let last = named.name.last().map_or("", |word| word);
    let says_nothing = (named.kinds - kinds.named("do") - kinds.named("run")).is_empty();
    let is_unspecific = (named.kinds - kinds.with(Trait::Broad) - kinds.named("send")).is_empty();
    let is_client = named.name.iter().any(|word| names.dispatches.has(word))
        && named.name.iter().all(|word| {
            names.dispatches.has(word) || http::is_method(word) || SIGNS.is_program(word) && word != "make"
        });
    is_client
        || says_nothing && (named.kinds.is_empty() || named.things.is_empty() || names.dispatches.has(first))
        || first == "manage"
        || matches!(last, "editor" | "manager")
        || is_unspecific && named.things.is_empty() && (names.dispatches.has(last) || names.shell.has(last))
}

fn as_shell(named: &Purpose, is_generic: bool, arguments: &Value, lexicon: &Lexicon) -> Option<Purpose> {
    let is_shell = named.name.iter().any(|word| SIGNS.names.shell.has(word));
    // A tool named after its program, such as `git`, is given the rest of the command line.
    let program = match named.name.as_slice() {
        [program] if SIGNS.is_program(program) => Some(program),
        words if is_generic && words.len() <= 3 => words.iter().find(|word| SIGNS.is_program(word)),
        _ => None,
    };
    let command = SIGNS.arguments.command.fields(arguments).map(|(_, command)| command).next();
    let only = match arguments.as_object() {
        Some(fields) if fields.len() == 1 => fields.values().next(),
        Some(_) => None,
        None => Some(arguments),
    };
    let words = SIGNS
        .arguments
        .command_arguments
        .fields(arguments)
        .map(|(_, words)| words)
        .find(|words| !words.is_object());
    let script = if let Some(program) = program {
        let rest = json::strings(command.or(words).or(only)?).join(" ");
        Script::in_text(
            &format!("{program} {}", rest.strip_prefix(program.as_str()).unwrap_or(&rest)),
            arguments,
        )
    } else if command
        .is_some_and(|command| is_shell || command.as_str().is_none_or(|text| text.contains(' ')))
    {
        Script::in_arguments(arguments)
    } else if is_shell
        && (named.name.iter().all(|word| word != "exec") || arguments.as_str().is_some_and(is_a_command_line))
    {
        let text = SIGNS.arguments.code.texts(arguments).next().or_else(|| only?.as_str())?;
        Script::in_text(text, arguments)
    } else {
        return None;
    };
    let mut purpose = script.purpose(lexicon);
    // PowerShell seldom parses as a shell's line, but its commands are named like tools.
    if named.name.iter().any(|word| word == "powershell" || word == "pwsh") {
        let texts = json::strings(arguments).into_iter();
        for cmdlet in texts.flat_map(|text| SIGNS.patterns.cmdlet.groups(text).flatten()) {
            purpose.join(name::read(cmdlet, lexicon));
        }
    }
    Some(purpose)
}

/// A tool that is only called `exec` may take a program's code instead.
fn is_a_command_line(text: &str) -> bool {
    !text.contains('(') || text.split_whitespace().next().is_some_and(|first| SIGNS.is_program(first))
}

fn as_code(is_generic: bool, arguments: &Value, lexicon: &Lexicon) -> Option<Purpose> {
    let is_shell = SIGNS.names.shell.has(arguments.any(&["language", "lang"]).as_str().unwrap_or_default());
    let code = SIGNS
        .arguments
        .code
        .texts(arguments)
        .find(|code| is_generic && (is_shell || code.contains(['(', '\n'])))?;
    Some(if is_shell || code.starts_with("#!/") && code.lines().next()?.ends_with("sh") {
        Script::in_text(code, arguments).purpose(lexicon)
    } else {
        script::read(code, lexicon)
    })
}

/// SQL or GraphQL, as opposed to search words.
fn as_query(call: &Call, named: &Purpose, is_generic: bool, lexicon: &Lexicon) -> Option<Purpose> {
    let is_database =
        SIGNS.names.database.has_word_of(&call.tool) || SIGNS.names.database.has_word_of(call.server_name());
    let bare = call.arguments.is_string().then_some(("query", &call.arguments));
    let mut statements = Vec::new();
    let bodies = SIGNS.arguments.body.fields(&call.arguments).map(|(_, body)| body).chain([&call.arguments]);
    for (key, field) in bodies.flat_map(|object| SIGNS.arguments.sql.fields(object)).chain(bare) {
        for text in json::strings(field) {
            if text.trim_start().starts_with("mutation") {
                return http::graphql(text, lexicon);
            }
            let must_be_sql = key.to_ascii_lowercase().contains("sql")
                || is_database && !named.name.contains(&"search".into());
            if must_be_sql || sql::starts_like_sql(text) {
                let is_meant = must_be_sql || is_generic || named.name.iter().any(|word| word == "query");
                let parsed = sql::parse(text).into_iter();
                statements
                    .extend(parsed.filter(|statement| is_meant || statement.class != sql::Class::Unparsed));
            } else if is_generic && call.arguments.at("query") == text {
                return Some(Purpose { kinds: lexicon.kinds.with(Trait::Reads), ..named.clone() });
            }
        }
    }
    (!statements.is_empty()).then(|| statements::read(statements, lexicon))
}

/// A list of calls to other tools. If one of them cannot be placed, neither can the whole.
fn as_batch(is_generic: bool, arguments: &Value, lexicon: &Lexicon) -> Option<Purpose> {
    if !is_generic {
        return None;
    }
    let step = |item: &Value| {
        let tool = SIGNS.arguments.operation.texts(item).next().or(item.at("name").as_str())?;
        let arguments = item.any(&["arguments", "args", "input", "params", "parameters"]);
        let call = Call {
            tool: tool.to_owned(),
            arguments: arguments.as_object()?.clone().into(),
            ..Call::default()
        };
        Some(read(&call, None, lexicon))
    };
    let lists = arguments.as_object()?.values().filter_map(Value::as_array);
    let steps: Vec<Purpose> = lists.flatten().filter_map(step).collect();
    let is_known = steps.iter().all(|step| !step.kinds.is_empty());
    let whole = steps.into_iter().reduce(|mut whole, step| {
        whole.join(step);
        whole
    })?;
    Some(Purpose { kinds: if is_known { whole.kinds } else { Set::EMPTY }, ..whole })
}

fn as_request(named: &Purpose, is_generic: bool, arguments: &Value, lexicon: &Lexicon) -> Option<Purpose> {
    let mut request = http::Request::in_arguments(arguments)?;
    // `http_post {url}` has its method in its name.
    if let Some(method) = named.name.iter().find(|word| http::is_method(word) && *word != "get") {
        request.method = method.to_ascii_uppercase();
    } else if !is_generic && SIGNS.arguments.http_method.texts(arguments).next().is_none() {
        return None;
    }
    if request.url.is_empty() {
        request.url = named.name.join("_");
    }
    Some(http::read(&request, lexicon))
}

/// A dispatcher's real tool, or one of a tool's several operations.
fn as_operation(named: &Purpose, is_generic: bool, arguments: &Value, lexicon: &Lexicon) -> Option<Purpose> {
    let signs = &SIGNS.arguments;
    let fields = arguments.as_object().into_iter().flatten();
    let operations = fields.filter_map(|(key, field)| {
        let text = field.as_str().filter(|text| text.len() <= 96 && !text.contains(char::is_whitespace))?;
        let key_words = terms::name_words(key);
        let ending = key_words.get(key_words.len().saturating_sub(2)..).unwrap_or_default().concat();
        let selects = signs.operation.has(key) || signs.operation.has(&ending);
        let operation = if selects || signs.mode.has(key) { name::read(text, lexicon) } else { return None };
        (operation.writes(lexicon) || selects && (is_generic || !operation.kinds.is_empty()))
            .then_some((text, operation))
    });
    // A write among them counts, whatever the others say.
    let (text, operation) =
        operations.max_by_key(|(_, operation)| (operation.writes(lexicon), !operation.kinds.is_empty()))?;
    if operation.kinds.is_empty() && named.writes(lexicon)
        || !is_generic && named.is_read(lexicon) && operation.name.len() > 1
    {
        return None;
    }
    // `payments {action: "create"}` is `create_payments`.
    let nouns = named.name.iter().filter(|word| !SIGNS.names.dispatches.has(word)).map(String::as_str);
    let mut whole = if is_generic && operation.name.len() == 1 && !operation.kinds.is_empty() {
        name::read_imperative(&[text].into_iter().chain(nouns).collect::<Vec<_>>().join("_"), lexicon)
    } else {
        operation
    };
    whole.join(Purpose { kinds: Set::EMPTY, name: Vec::new(), ..named.clone() });
    Some(whole)
}

/// `git_diff_staged` is the command `git diff`.
fn as_subcommand(named: Purpose, lexicon: &Lexicon) -> Purpose {
    let words: Vec<&str> = named.name.iter().map(String::as_str).collect();
    let is_subcommand = words.len() > 1
        && words.first().is_some_and(|program| SIGNS.is_program(program) && *program != "make");
    let listed = if is_subcommand { SIGNS.kinds_of_command(&words, lexicon) } else { Set::EMPTY };
    let hides_a_write =
        listed == lexicon.kinds.with(Trait::Reads) && words.len() > 2 && named.writes(lexicon);
    if hides_a_write { named } else { Purpose { kinds: listed.or(named.kinds), ..named } }
}

/// The description settles a name that says little, and can show that a mild name hides a graver write.
fn with_description(
    mut named: Purpose,
    definition: Option<&ToolDefinition>,
    arguments: &Value,
    lexicon: &Lexicon,
) -> Purpose {
    let Some(definition) = definition else { return named };
    let kinds = &lexicon.kinds;
    let described = description::read(definition, lexicon);
    let is_vague = named.kinds.is_empty()
        || named.is_read(lexicon) && !name::only_looks_up(&named.name) && described.writes(lexicon);
    // "Order" in `order_tracking` may be a noun, and "Looks up" settles that it is.
    let is_look_up = described.is_read(lexicon)
        && described.name.first().is_some_and(|verb| SIGNS.names.looks_up.has(verb))
        && !name::has_a_plain_verb(&named.name, lexicon);
    if is_vague || is_look_up {
        named.kinds = Set::EMPTY;
        named.join(described);
    } else if named.writes(lexicon) && named.kinds.within(kinds.with(Trait::PaysOut)) {
        // It may be a customer who pays. Any other kind would only blur a payment.
        named.kinds |= described.kinds & kinds.named("charge");
    } else if named.writes(lexicon) {
        let has_amount =
            arguments.as_object().into_iter().flatten().any(|(key, field)| is_amount(key, field));
        if has_amount && SIGNS.patterns.gives_money_back.is_in(&definition.description) {
            named.kinds |= kinds.named("refund");
        }
        let grave: Set = ["charge", "delete", "deploy", "grant", "send", "sign"]
            .iter()
            .map(|kind| kinds.named(kind))
            .collect();
        named.kinds |= described.kinds & (grave | kinds.with(Trait::PaysOut));
    }
    named
}

fn only_searches(arguments: &Value) -> bool {
    arguments.as_object().is_some_and(|fields| {
        fields.keys().all(|key| SIGNS.arguments.search.has(key))
            && fields.keys().any(|key| key == "query" || key == "q")
    })
}

/// `run_search {query}` looks something up, whatever its verb.
fn is_bare_search(purpose: &Purpose, arguments: &Value, lexicon: &Lexicon) -> bool {
    purpose.statements.is_empty()
        && purpose.things.is_empty()
        && purpose.kinds.within(lexicon.kinds.with(Trait::Light))
        && !json::as_text(arguments).contains("mutation")
        && only_searches(arguments)
}

impl Purpose {
    /// What a tool is for, before any call of it.
    pub(crate) fn of_tool(definition: &ToolDefinition, lexicon: &Lexicon) -> Self {
        read(&Call { tool: definition.name.clone(), ..Call::default() }, Some(definition), lexicon)
    }
}
