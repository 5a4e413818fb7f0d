import { expect } from "vitest";
import { fixture, tool } from "../../support/world.js";

export const READ_ONLY = { annotations: { readOnlyHint: true } };

/** Creates a restricted token, and returns its secret. */
export async function mint(bay, name, limits) {
  const { status, body } = await bay.post("tokens", { name, ...limits });
  expect({ status, body }).toMatchObject({ status: 200, body: { token: expect.stringMatching(/^pbr_/) } });
  return body.token;
}

export const revoke = (bay, name) => bay.api("delete", `/api/tokens/${name}`);

/** A server with a read-only tool `look`, and with a prompt, a resource and a template that bear its tag. */
export const tagged = (tag, fields, look = READ_ONLY) =>
  fixture(
    {
      tag,
      extra: {
        tools: [tool("look", `Looks at ${tag} things`, look)],
        resources: [{ uri: `${tag}://file`, name: tag }],
        resourceTemplates: [{ uriTemplate: `${tag}://rows/{id}`, name: tag }],
      },
    },
    fields,
  );
