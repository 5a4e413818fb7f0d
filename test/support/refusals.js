import { expect, test } from "vitest";

/**
 * Declares one test for each request that /mcp must refuse. A case is a title, a body, headers, and then the status,
 * the error code and some words of the message. The describe block must share a `client` of a fixture named `s`.
 */
export function testRefusals(cases) {
  test.for(cases)("refuses %s", async ([, body, headers, status, code, words], { client }) => {
    expect(await client.send(body, { headers })).toMatchObject({
      status,
      error: { code, message: expect.stringContaining(words) },
    });
    expect(await client.tools(), "the tools after the refusal").toContain("s__echo");
  });
}
