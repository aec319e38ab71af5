// A certified OpenID Connect provider, with the console as a public client that must use PKCE.
import process from "node:process";

import Provider from "oidc-provider";

const [port, callback] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "console", token_endpoint_auth_method: "none", redirect_uris: [callback] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["name"], email: ["email"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, name: "Maria Okafor" }),
  }),
  features: {
    resourceIndicators: {
      defaultResource: () => "urn:remit",
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "", audience: "remit", accessTokenFormat: "jwt" }),
    },
  },
});
provider.listen(Number(port), "127.0.0.1");
