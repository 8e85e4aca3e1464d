// oidc-provider with CIBA, DPoP, details and JWT access tokens, all ES256.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";
import { inMemory, onPostgres } from "./adapter.js";

const { port, database, key, clients, resource } = JSON.parse(readFileSync(process.argv[2]));
const provider = new Provider(`http://localhost:${port}`, {
  adapter: database ? await onPostgres(database) : inMemory(),
  jwks: { keys: [key] },
  clients: Object.entries(clients).map(([client_id, jwk]) => ({
    client_id,
    jwks: { keys: [jwk] },
    token_endpoint_auth_method: "private_key_jwt",
    id_token_signed_response_alg: "ES256",
    grant_types: ["urn:openid:params:grant-type:ciba"],
    backchannel_token_delivery_mode: "poll",
    dpop_bound_access_tokens: true,
    authorization_details_types: ["purchase"],
    response_types: [],
    redirect_uris: [],
  })),
  routes: { token: "/oauth/token", backchannel_authentication: "/bc-authorize" },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  ttl: { AccessToken: 120, IdToken: 300, Grant: 3600, BackchannelAuthenticationRequest: 3600 },
  features: {
    devInteractions: { enabled: false },
    ciba: {
      enabled: true,
      processLoginHint: (_, hint) => hint,
      triggerAuthenticationDevice() {},
      validateBindingMessage() {},
      validateRequestContext() {},
      verifyUserCode() {},
    },
    resourceIndicators: {
      defaultResource: () => resource,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "", accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } }),
    },
    richAuthorizationRequests: {
      enabled: true,
      types: { purchase: { validate() {} } },
      authorizationDetailsForGrantSource: (_, source) => source.rar,
      authorizationDetailsForAccessToken: (_, __, source) => source.rar,
      authorizationDetailsForIntrospection: (_, token) => token.rar,
    },
  },
});

// It has no pages for approvers, so the benchmark approves here. This is not timed.
async function approve({ auth_req_id, details }) {
  const request = await provider.BackchannelAuthenticationRequest.find(auth_req_id);
  const grant = new provider.Grant({ accountId: request.accountId, clientId: request.clientId });
  grant.addOIDCScope("openid");
  grant.addRar(details);
  await grant.save();
  await provider.backchannelResult(request, grant, { rar: [details] });
}

const serve = provider.callback();
createServer(async (request, response) => {
  if (request.url !== "/approve") return serve(request, response);
  await approve(await json(request));
  response.end("{}");
}).listen(port, "127.0.0.1");
