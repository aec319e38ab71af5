// A payment provider and an identity provider for docs/marketplace.md, on loopback and in memory.
// Usage: node server.mjs [PORT] [REMIT_URL]

import { createServer } from "node:http";
import { argv } from "node:process";
import { text } from "node:stream/consumers";
import { URL } from "node:url";

import { loginRoutes } from "./login.mjs";
import { providerRoutes } from "./provider.mjs";

const [port = "4545", remitUrl = "http://127.0.0.1:4444"] = argv.slice(2);
const origin = `http://127.0.0.1:${port}`;
const routes = [...providerRoutes(remitUrl), ...loginRoutes(`${origin}/login`)];

/** Gives the first matching route's answer, or undefined if there is no such route or object. */
async function answer(request) {
  const url = new URL(request.url, origin);
  const body = await text(request);
  const input = body ? JSON.parse(body) : Object.fromEntries(url.searchParams);
  for (const [pattern, handle] of routes) {
    const match = `${request.method} ${url.pathname}`.match(`^${pattern}$`);
    if (match) return handle({ ...input, ...match.groups });
  }
}

createServer(async (request, response) => {
  const reply = (status, body) => {
    const isText = typeof body === "string";
    response.writeHead(status, { "content-type": isText ? "text/plain" : "application/json" });
    response.end(`${isText ? body : JSON.stringify(body)}\n`);
  };
  try {
    const body = await answer(request);
    reply(body ? 200 : 404, body ?? { error: `There is nothing at ${request.url}.` });
  } catch (error) {
    reply(500, { error: error.message });
  }
}).listen(Number(port), "127.0.0.1", () => console.log(`The stand-in is listening on ${origin}`));
