# The tools that the MCP conformance suite expects, as ordinary definitions.
kind: McpServer
name: fixtures
description: Fixtures for the conformance suite.
requireIntent: false
tools:
  - test_simple_text
  - test_image_content
  - test_audio_content
  - test_embedded_resource
  - test_multiple_content_types
  - test_error_handling
  - test_logging_tool
  - test_streaming_elicitation
  - test_input_required_result_elicitation
  - json_schema_2020_12_tool
  - greet
  - {name: slow_compute, mode: START}
  - {name: failing_job, mode: START}
skills: [guide]
policies: [{effect: ALLOW, actions: [SELECT], resources: [external.clock]}]
---
kind: Client
principal: suite
policies:
  - {effect: ALLOW, actions: [INVOKE], resources: [actions.Action.fixtures]}
  - {effect: ALLOW, actions: [SELECT], resources: [external.clock]}
---
{kind: Skill, name: guide, file: guide/SKILL.md}
---
# A script cannot sleep, so it asks an upstream that is slow to answer.
kind: Connection
name: clock
type: HTTP
url: http://127.0.0.1:1
operations: {wait: {method: GET, path: /second}}
---
kind: Tool
name: test_simple_text
description: Gives text.
script: export default () => "Some text."
---
kind: Tool
name: test_image_content
description: Gives an image.
script: 'export default () => ({content: [{type: "image", mimeType: "image/gif", data: "R0lGODlhAQABAAAAADs="}]})'
---
kind: Tool
name: test_audio_content
description: Gives a sound.
script: 'export default () => ({content: [{type: "audio", mimeType: "audio/wav", data: "UklGRgQAAABXQVZF"}]})'
---
kind: Tool
name: test_embedded_resource
description: Gives a resource.
script: 'export default () => ({content: [{type: "resource", resource: {uri: "test://one", mimeType: "text/plain", text: "One."}}]})'
---
kind: Tool
name: test_multiple_content_types
description: Gives all three.
tools: [test_image_content, test_embedded_resource]
script: |
  export default async (_, remit) => {
    const others = [await remit.call("test_image_content"), await remit.call("test_embedded_resource")];
    return {content: [{type: "text", text: "Three kinds."}, ...others.flatMap((result) => result.content)]};
  }
---
kind: Tool
name: test_error_handling
description: Fails.
script: export default () => { throw new Error("as it should") }
---
kind: Tool
name: test_logging_tool
description: Logs, which no client is sent.
script: export default () => console.log("for the record")
---
kind: Tool
name: test_streaming_elicitation
description: Answers without asking the client anything.
script: export default () => "Done."
---
kind: Tool
name: test_input_required_result_elicitation
description: The same, for a client that answers what it was not asked.
script: export default () => "Done."
---
kind: Tool
name: json_schema_2020_12_tool
description: Has a schema with many keywords.
script: export default (input) => input
inputSchema:
  $schema: https://json-schema.org/draft/2020-12/schema
  type: object
  $defs:
    address: {$anchor: addressDef, type: object, properties: {street: {type: string}, city: {type: string}}}
  properties:
    name: {type: string}
    address: {$ref: "#/$defs/address"}
    contactMethod: {type: string, enum: [phone, email]}
    phone: {type: string}
    email: {type: string}
  allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
  if: {properties: {contactMethod: {const: phone}}, required: [contactMethod]}
  then: {required: [phone]}
  else: {required: [email]}
  additionalProperties: false
---
kind: Tool
name: greet
description: Answers at once.
script: export default ({name}) => `Hello, ${name}!`
---
kind: Tool
name: slow_compute
description: Takes some seconds.
policies: [{effect: ALLOW, actions: [SELECT], resources: [external.clock]}]
script: |
  export default async ({seconds}, remit) => {
    for (let left = Math.min(seconds, 5); left > 0; left--) await remit.external("clock.wait");
    return "Done.";
  }
---
kind: Tool
name: failing_job
description: Fails as a task.
script: export default () => { throw new Error("as it should") }
