// An OpenID Connect issuer that gives any of four people a token, and asks for no password.

import { Buffer } from "node:buffer";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";

const GROUPS = new Map([
  ["sam", ["staff"]],
  ["lena", ["leads"]],
  ["fay", ["finance"]],
  ["finn", ["finance"]],
]);
const TOKEN_SECONDS = 3600;

const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
const header = { alg: "ES256", kid: randomUUID() };

function token(issuer, name) {
  const groups = GROUPS.get(name);
  if (!groups) return undefined;
  const exp = Math.floor(Date.now() / 1000) + TOKEN_SECONDS;
  const claims = { iss: issuer, sub: name, aud: "remit", azp: "back-office", groups, exp };
  const signed = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  const signature = sign("sha256", Buffer.from(signed), { key: privateKey, dsaEncoding: "ieee-p1363" });
  return `${signed}.${signature.toString("base64url")}`;
}

export function loginRoutes(issuer) {
  return [
    ["GET /login/.well-known/openid-configuration", () => ({ issuer, jwks_uri: `${issuer}/keys` })],
    ["GET /login/keys", () => ({ keys: [{ ...publicKey.export({ format: "jwk" }), ...header }] })],
    ["GET /login/token/(?<name>\\w+)", ({ name }) => token(issuer, name)],
  ];
}
