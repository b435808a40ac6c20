// A mock authorization server that agrees to everything. Its token is `for:` and the audience that was asked for.

import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

const server = createServer(async (request, response) => {
  const issuer = `http://${request.headers.host}`;
  const { pathname, searchParams } = new URL(request.url, issuer);
  const send = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  switch (pathname) {
    case "/.well-known/oauth-authorization-server":
      return send(200, {
        issuer,
        authorization_endpoint: `${issuer}/authorize`,
        token_endpoint: `${issuer}/token`,
        registration_endpoint: `${issuer}/register`,
        response_types_supported: ["code"],
        code_challenge_methods_supported: ["S256"],
      });
    case "/register":
      return send(201, { ...(await json(request)), client_id: "tests", token_endpoint_auth_method: "none" });
    case "/authorize": {
      const query = new URLSearchParams({ code: "granted", state: searchParams.get("state") ?? "" });
      return response.writeHead(302, { location: `${searchParams.get("redirect_uri")}?${query}` }).end();
    }
    case "/token": {
      const audience = new URLSearchParams(await text(request)).get("resource");
      return send(200, { access_token: `for:${audience}`, token_type: "Bearer", expires_in: 600 });
    }
    default:
      return send(404, {});
  }
});

server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
