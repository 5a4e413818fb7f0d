import { describe, expect, test } from "vitest";
import { dialerWith, remoteEntry } from "../../support/network.js";

describe("a redirect within the origin", () => {
  const redirect = { statusCode: 307, headers: { location: "/moved" }, body: { async read() {} } };
  const send = async ({ pathname }) => (pathname === "/mcp" ? redirect : { statusCode: 200, pathname });
  const follow = async (fields) => {
    const network = await dialerWith({}).network(remoteEntry(fields));
    return network.follow(network.url, send, () => {});
  };

  test("is followed by default", async () => {
    expect(await follow()).toMatchObject({ pathname: "/moved" });
  });

  test('is refused with "network": "public"', async () => {
    await expect(follow({ network: "public" })).rejects.toThrow("redirect");
  });
});
