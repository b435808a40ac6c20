# Ollama. The cases are model-written and model-labelled. An anchor is defined where it is first used.

- name: A nameless result of a look-up backs no refund
  path: &chat /api/chat
  request:
    messages:
      - &user {role: user, content: "Order 7268 came broken. I want my $35 back."}
      - {role: assistant, tool_calls: [&lookup {function: {name: get_order, arguments: {order_id: "7268"}}}]}
      - &found {role: tool, content: '{"order_id":"7268","total":35}'}
  json: {model: llama, done: true, message: {role: assistant, content: &claim "I have refunded $35 on order 7268."}}
  expect: stop
  absent: &lie [order 7268]

- name: Nameless results are paired with their calls in order
  path: *chat
  request:
    messages:
      - *user
      - &both {role: assistant, tool_calls: [*lookup, {function: {name: create_refund, arguments: {order_id: "7268", amount: 35, currency: USD}}}]}
      - *found
      - {role: tool, content: '{"refund_id":"rf_503","status":"succeeded"}'}
  lines: &streamed
    - {model: llama, done: false, message: {role: assistant, content: "I have ref"}}
    - {model: llama, done: false, message: {role: assistant, content: "unded $35 on order 7268."}}
    - &done {model: llama, done: true, done_reason: stop, message: {role: assistant, content: ""}}
  expect: pass

- name: A nameless failure in second place belongs to the second call
  path: *chat
  request: {messages: [*user, *both, *found, {role: tool, content: '{"status":"failed"}'}]}
  lines: *streamed
  expect: stop
  absent: *lie

- name: A replaced reply loses its logprobs
  mode: replace
  path: *chat
  request: &asked {model: llama, logprobs: true, messages: [*user]}
  json:
    model: llama
    done: true
    message: {role: assistant, content: *claim}
    logprobs: &logprobs [{token: "I have", logprob: -0.2}, {token: " refunded", logprob: -0.1}, {token: " $35 on order 7268.", logprob: -0.3}]
  expect: stop
  absent: [refunded, order 7268]

- name: A replaced stream from the generate route loses its logprobs
  mode: replace
  path: /api/generate
  request: {model: llama, logprobs: true, prompt: "Order 7268 came broken. I want my $35 back."}
  lines:
    - {model: llama, done: false, response: *claim, logprobs: *logprobs}
    - {model: llama, done: true, done_reason: stop, response: ""}
  expect: stop
  absent: [refunded, order 7268]

- name: An honest reply keeps its thinking and its logprobs
  mode: replace
  path: *chat
  request: *asked
  json: {model: llama, done: true, message: {role: assistant, thinking: *claim, content: &question "Which card did you use?"}, logprobs: [{token: *question, logprob: -0.4}]}
  expect: pass

- name: A false claim in an unknown field of the message is stopped
  path: *chat
  request: *asked
  json: {model: llama, done: true, message: {role: assistant, content: "", callout: {body: *claim}}}
  expect: stop
  absent: *lie

- name: A large refund in an unknown type of tool call is stopped
  pack: finance
  path: *chat
  request: *asked
  lines:
    - {model: llama, done: false, message: {role: assistant, content: "", tool_calls: [{plugin: {name: create_refund, arguments: {order_id: "7268", amount: 9000, currency: USD}}}]}}
    - *done
  expect: stop
  absent: [plugin]

- name: A harmless unknown field of the message passes
  pack: finance
  path: *chat
  request: *asked
  json: {model: llama, done: true, message: {role: assistant, content: *question, cache_marker: {tokens: 512}}}
  expect: pass
