// The official TypeScript client, which is given a server's URL and nothing else. It prints the address at which a
// person has to log in. Once they have, it makes a refund, and prints what it was told.
import { once } from "node:events";
import { createServer } from "node:http";
import process from "node:process";
import { URL } from "node:url";

import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.argv[2]);
const callback = createServer().listen(0, "127.0.0.1");
await once(callback, "listening");
const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "check", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: (address) => void process.stdout.write(`${address}\n`),
};

const stranger = new StreamableHTTPClientTransport(url, { authProvider });
const refusal = await new Client({ name: "check", version: "1" }).connect(stranger).catch((error) => error);
if (!(refusal instanceof UnauthorizedError)) {
  throw new Error(`the client was not sent to log in: ${refusal}`);
}
const [request, response] = await once(callback, "request");
response.end("Logged in.");
await stranger.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code"));

const client = new Client({ name: "check", version: "1" });
await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));
const input = { order: "1", amount: "25.00", intent: "It arrived broken." };
const result = await client.callTool({ name: "refund", arguments: input });
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit(0));
