import { expect, test } from "vitest";
import { isLoopback } from "../../src/util/hosts.ts";

test("only loopback addresses and localhost count as loopback", () => {
  const hosts = ["localhost", "127.0.0.1", "127.9.9.9", "::1", "[::1]", "127.999.0.1", "127.0.0.1.example", "0.0.0.0"];
  expect(hosts.filter(isLoopback)).toEqual(hosts.slice(0, 5));
});
