// The sample purchase with openid-client as it is published. Reads its settings from standard
// input, prints the approval's link, and then prints the result.
import { text } from "node:stream/consumers";
import * as client from "openid-client";

const { issuer, resource, clientId, jwk } = JSON.parse(await text(process.stdin));
const algorithm = jwk.kty === "OKP" ? "Ed25519" : { name: "ECDSA", namedCurve: "P-256" };
const key = await crypto.subtle.importKey("jwk", jwk, algorithm, false, ["sign"]);

const config = await client.discovery(new URL(issuer), clientId, {}, client.PrivateKeyJwt(key), {
  execute: [client.allowInsecureRequests, client.enableNonRepudiationChecks],
});
const DPoP = client.getDPoPHandle(config, await client.randomDPoPKeyPair());

async function post(url, token, body, headers = {}) {
  const sent = new Headers({ "Content-Type": "application/json", ...headers });
  const response = await client.fetchProtectedResource(
    config, token, new URL(url), "POST", JSON.stringify(body), sent, { DPoP },
  );
  return response.json();
}

const scoped = await client.clientCredentialsGrant(config, { resource }, { DPoP });
const proposal = await post(`${resource}/purchase-proposals`, scoped.access_token, {
  supplier: "prov-0193",
  lines: [{ sku: "EMP-5521", quantity: 40 }],
});
const request = await client.initiateBackchannelAuthentication(config, {
  scope: "openid",
  login_hint: "role:purchasing",
  authorization_details: JSON.stringify(proposal.authorization_details),
});
console.log(request.approval_uri);

const tokens = await client.pollBackchannelAuthenticationGrant(config, request, {}, { DPoP });
const introspected = await client.tokenIntrospection(config, tokens.access_token);
const execution = await post(proposal.execute_uri, tokens.access_token, { proposal: proposal.id }, {
  "If-Match": `"rev-${proposal.revision}"`,
  "Idempotency-Key": `"${proposal.idempotency_key}"`,
});
await client.tokenRevocation(config, scoped.access_token);
console.log(JSON.stringify({
  execution, subject: tokens.claims().sub, details: tokens.authorization_details, introspected,
  fingerprint: proposal.fingerprint,
}));
