// Plays an agent and its user in front of the gateway, which is the client that a scenario's server sees.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { withGateway } from "./suite.js";

/** How often the user is willing to log in. */
const LOGINS = 3;

/** What the user writes into the entry, given the credentials that a scenario hands out. */
const oauthOf = (scenario, { client_id, client_secret, private_key_pem, signing_algorithm }) => ({
  client_id,
  client_secret,
  private_key: private_key_pem,
  algorithm: signing_algorithm,
  grant_type: scenario.includes("client-credentials") ? "client_credentials" : undefined,
  client_metadata_url: scenario.endsWith("cimd") ? "https://conformance-test.local/client-metadata.json" : undefined,
});

async function rest({ url, tokens }, path, body) {
  const headers = { authorization: `Bearer ${tokens.admin}`, "content-type": "application/json" };
  const response = await fetch(`${url}/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** The scenarios' issuers consent at once, so following redirects is all that a browser has to do. */
async function logIn(gateway) {
  const { url } = await rest(gateway, "login", { server: "fixture" });
  const page = await fetch(url);
  if (!page.ok) throw new Error(await page.text());
}

/** Uses everything that the server offers, with the arguments that the scenario gives or that the schema suggests. */
async function useServer(client, { toolCalls }) {
  const { tools } = await client.listTools();
  if (tools.some(({ name }) => name === "patchbay__status")) {
    const { text } = (await client.callTool({ name: "patchbay__status" })).content[0];
    if (!text.startsWith("Nothing is wrong")) throw new Error(text);
  }
  const sample = ({ type }) => ({ number: 2, integer: 2, string: "text", object: tools[0].inputSchema })[type];
  const argumentsOf = ({ required = [], properties }) =>
    Object.fromEntries(required.map((key) => [key, sample(properties[key])]));
  const calls = toolCalls ?? tools.map(({ name, inputSchema }) => ({ name, arguments: argumentsOf(inputSchema) }));
  await Promise.all(calls.map((call) => client.callTool(call)));
  for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
  for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
}

export const drive = ({ url, scenario, context }, modern) =>
  withGateway(
    { url, oauth: oauthOf(scenario, context) },
    async (gateway) => {
      const capabilities = { elicitation: { form: { applyDefaults: true } }, sampling: {}, roots: {} };
      const versionNegotiation = { mode: modern ? "auto" : "legacy" };
      const client = new Client({ name: "driver", version: "1" }, { capabilities, versionNegotiation });
      client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
      await client.connect(new StreamableHTTPClientTransport(new URL(`${gateway.url}/mcp`)));
      try {
        for (let logins = 0; ; logins++) {
          try {
            return await useServer(client, context);
          } catch (error) {
            if (logins === LOGINS || !error.message.includes("patchbay login")) throw error;
            await logIn(gateway);
          }
        }
      } finally {
        await client.close();
      }
    },
    "silent",
  );
