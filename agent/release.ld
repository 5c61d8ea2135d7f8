SECTIONS {
    /* Code that many runs never reach. Left among the rest, it would be paged in with it. */
    .text.apart : {
        *(.text.*aws_config* .text.*aws_runtime* .text.*aws_sdk* .text.*aws_smithy* .text.*tokio*)
        *(.text.*rustls* .text.*ureq*)
        *(.text.*antlr* .text.*3cel*)
        *(.text.*toml*)
        *(.text.*nodeboot5tools* .text.*nodeboot..tools* .text.*schemars* .text.*JsonSchema*)
        *(.text.*annotate* .text.*clap_complete* .text.*clap_mangen* .text.*similar* .text.*gimli*)
    }

    /* The binary is stripped and aborts on a panic, so nothing unwinds. These tables would be an eighth of it. */
    /DISCARD/ : { *(.eh_frame .gcc_except_table*) }
} INSERT AFTER .text;
