import js from "@eslint/js";

export default [
  { ignores: ["target", ".ci/tools"] },
  js.configs.recommended,
  { files: ["examples/**"], languageOptions: { globals: { console: "readonly" } } },
  { files: ["examples/marketplace/stand-in/**"], languageOptions: { globals: { fetch: "readonly" } } },
];
