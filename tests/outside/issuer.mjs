// A certified OpenID Connect provider, at which every client must use PKCE. The console is a public client or a
// confidential one, and MCP clients register themselves. With `reticent`, it says as little of itself as Cognito does.
import process from "node:process";
import { URL } from "node:url";

import Provider from "oidc-provider";

const [port, callback, manner] = process.argv.slice(2);
const CONSOLE_RESOURCE = "urn:remit";

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "console", token_endpoint_auth_method: "none", redirect_uris: [callback] },
    { client_id: "private-console", client_secret: "a secret: of+the console", redirect_uris: [callback] },
  ],
  pkce: { required: () => true },
  scopes: ["openid", "refunds"],
  claims: { openid: ["sub"], profile: ["name"], email: ["email"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, name: "Maria Okafor" }),
  }),
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      defaultResource: () => CONSOLE_RESOURCE,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) =>
        resource === CONSOLE_RESOURCE
          ? { scope: "", audience: "remit", accessTokenFormat: "jwt" }
          : { scope: "refunds", audience: resource, accessTokenFormat: "jwt" },
    },
  },
});

if (manner === "reticent") {
  provider.use(async (context, next) => {
    await next();
    if (context.path.startsWith("/.well-known/")) {
      delete context.body.code_challenge_methods_supported;
      delete context.body.authorization_response_iss_parameter_supported;
    }
    const location = context.response.get("location");
    if (location?.includes("iss=")) {
      const redirect = new URL(location);
      redirect.searchParams.delete("iss");
      context.set("location", redirect.href);
    }
  });
}
provider.listen(Number(port), "127.0.0.1");
