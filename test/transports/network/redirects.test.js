import { describe, expect, test } from "vitest";
import { Network } from "../../../src/transports/network/network.ts";

describe("a redirect within the origin", () => {
  const response = { statusCode: 307, headers: { location: "/moved" }, body: { dump() {} } };
  const redirect = (strict) => new Network({}, strict).redirect(response, new URL("https://server.test/mcp"));

  test("is followed by default", () => {
    expect(redirect(false).pathname).toBe("/moved");
  });

  test('is refused with "network": "public"', () => {
    expect(() => redirect(true)).toThrow("redirect");
  });
});
