// npm's oidc-provider on loopback, with a page of its own, since the package's loads fonts from the internet.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { Provider } = createRequire(`${process.env.TEST_OIDC}/`)("oidc-provider");
const { port, client, groups } = JSON.parse(process.argv[2]);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [client],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  cookies: { keys: ["for tests"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.org`, email_verified: true, groups: groups[sub] }),
  }),
});

async function signIn(request, response) {
  if (request.method === "GET") {
    const buttons = Object.keys(groups).map((name) => `<button formaction="?${name}">${name}</button>`);
    return response.setHeader("Content-Type", "text/html").end(`<form method="post">${buttons.join("")}</form>`);
  }
  const accountId = request.url.split("?")[1];
  const grant = new provider.Grant({ accountId, clientId: client.client_id });
  grant.addOIDCScope("openid email profile");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const answer = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? signIn : answer)(request, response))
  .listen(port, "127.0.0.1", () => console.log("listening"));
